#include "backends/cuda/driver/shared_library.h"

#include <filesystem>

namespace eaves::cuda {
namespace {

namespace fs = std::filesystem;

/// pip puts the library in SITE/eaves, and the command in PREFIX/bin, where SITE is PREFIX/lib/pythonX.Y/site-packages.
std::vector<fs::path> python_sites() {
  std::error_code ignored;
  std::vector<fs::path> sites;
  if (Dl_info own{}; dladdr(reinterpret_cast<void*>(&python_sites), &own) != 0)
    if (const fs::path file = own.dli_fname; file.filename() == "libeaves.so")
      sites.push_back(file.parent_path().parent_path());
  const fs::path prefix = fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  for (const fs::directory_entry& entry : fs::directory_iterator(prefix / "lib", ignored))
    if (entry.path().filename().string().starts_with("python3"))
      for (const char* name : {"site-packages", "dist-packages"}) sites.push_back(entry.path() / name);
  return sites;
}

}  // namespace

std::vector<std::string> library_paths(std::span<const char* const> names) {
  std::vector<std::string> folders = {"", "/usr/local/cuda/lib64/"};
  if (const char* home = std::getenv("CUDA_HOME")) folders.insert(folders.begin(), std::string(home) + "/lib64/");
  for (const fs::path& site : python_sites())
    for (const char* package : {"nvidia/cu13/lib/", "nvidia/cuda_nvrtc/lib/"}) folders.push_back(site / package);
  std::vector<std::string> paths;
  for (const std::string& folder : folders)
    for (const char* name : names) paths.push_back(folder + name);
  return paths;
}

}  // namespace eaves::cuda
