// Debian's RocksDB computes CRC32C in software, which takes a quarter of a loaded node's time. Its shared library looks
// this function up like any other, so the binary supplies one that uses the processor's instructions. The values are
// the same, and a RocksDB that does not look it up keeps its own.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <isa-l/crc.h>

namespace rocksdb::crc32c {

uint32_t Extend(uint32_t crc, const char* data, size_t size) {
  constexpr size_t kLongestCall = size_t{1} << 30;
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(data));
  for (size_t done = 0; done < size; done += kLongestCall) {
    crc = ~crc32_iscsi(bytes + done, static_cast<int>(std::min(size - done, kLongestCall)), ~crc);
  }
  return crc;
}

}  // namespace rocksdb::crc32c
