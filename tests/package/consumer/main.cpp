// Builds the model in argv[1], which doubles its input, and prints an output.
#include <eaves/eaves.h>

#include <cstdio>

int main(int /*argc*/, char** argv) {
  const float x[] = {1, 2, 3, 4};
  const eaves::Engine engine = eaves::build(argv[1]);
  const eaves::NamedTensors outputs = engine.run({{"x", eaves::Tensor::borrow(eaves::DType::Float32, {2, 2}, x)}});
  std::printf("%g\n", outputs.at("y").data<float>()[3]);
}
