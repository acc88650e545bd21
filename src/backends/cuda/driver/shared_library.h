#pragma once

#include <dlfcn.h>

namespace eaves::cuda {

/// Sets `function` from a library that dlopen returned. Returns whether the library has it.
template <class Function>
bool find_symbol(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace eaves::cuda
