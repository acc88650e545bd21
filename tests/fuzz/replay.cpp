// Stands in for libFuzzer in an ordinary build: it gives the target each file that is named.
#include <cstdint>
#include <cstdio>

#include "base/file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int argc, char** argv) {
  for (const char* path : std::span(argv + 1, argc - 1)) {
    std::fprintf(stderr, "Running: %s\n", path);
    const eaves::SharedBytes file = eaves::map_file(path);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(file.bytes.data()), file.bytes.size());
  }
}
