#include "base/fail.h"

namespace eaves {

void broken(std::string_view what, std::source_location where) {
  std::string_view file = where.file_name();
  file.remove_prefix(file.rfind('/') + 1);
  fail(ErrorKind::Internal, "internal error at {}:{} ({}); please report it, with the model if you can", file,
       where.line(), what);
}

}  // namespace eaves
