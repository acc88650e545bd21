#include "runtime/constant_pool.h"

#include <cstring>

#include "base/math.h"

namespace eaves {
namespace {

constexpr int64_t kConstantAlignment = 256;

int64_t size_of(const Buffer& constant) { return static_cast<int64_t>(constant.content.byte_size()); }
int64_t room_for(const Buffer& constant) {
  return round_up(std::max<int64_t>(size_of(constant), 1), kConstantAlignment);
}

}  // namespace

Memory ConstantPool::find(const Buffer& constant) const {
  const size_t bytes = constant.content.byte_size();
  for (auto [entry, end] = residents_.equal_range({constant.device, bytes}); entry != end; ++entry) {
    const std::byte* content = entry->second.content.data();
    if (bytes == 0 || content == constant.content.data() || std::memcmp(content, constant.content.data(), bytes) == 0)
      if (Memory memory = entry->second.memory.lock()) return memory;
  }
  return nullptr;
}

std::vector<Memory> ConstantPool::upload(Device& device, std::span<const Buffer* const> constants) {
  std::erase_if(residents_, [](const auto& resident) { return resident.second.memory.expired(); });
  std::vector<Memory> places;
  std::vector<size_t> fresh;
  int64_t total = 0;
  for (const Buffer* constant : constants) {
    if (places.emplace_back(find(*constant)) != nullptr) continue;
    fresh.push_back(places.size() - 1);
    total += room_for(*constant);
  }
  if (fresh.empty()) return places;

  const Memory block = device.allocate(total);
  const std::shared_ptr<void> stream = device.create_stream();
  std::byte* place = block.get();
  for (const size_t i : fresh) {
    places[i] = Memory(block, place);
    device.copy(place, constants[i]->content.data(), size_of(*constants[i]), stream.get());
    place += room_for(*constants[i]);
  }
  device.synchronize(stream.get());
  for (const size_t i : fresh)
    residents_.insert({{constants[i]->device, constants[i]->content.byte_size()}, {constants[i]->content, places[i]}});
  return places;
}

}  // namespace eaves
