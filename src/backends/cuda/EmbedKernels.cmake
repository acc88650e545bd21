# Writes OUTPUT, which defines kernel_files() with the text of each .cuh file in FOLDER.
file(GLOB kernels ${FOLDER}/*.cuh)
foreach(kernel ${kernels})
  get_filename_component(name ${kernel} NAME)
  file(READ ${kernel} content)
  string(APPEND entries "{\"${name}\", R\"kernel(${content})kernel\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/cuda/kernel_files.h\"
std::span<const eaves::cuda::KernelFile> eaves::cuda::kernel_files() {
static const KernelFile files[] = {\n${entries}};
return files;
}\n")
