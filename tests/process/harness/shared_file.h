#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

namespace epochcast::process {

struct Unmap {
  template <class T>
  void operator()(T* object) const {
    munmap(object, sizeof(T));
  }
};

template <class T>
using Shared = std::unique_ptr<T, Unmap>;

// A T that several processes see, and that survives their deaths. It starts as all zeros.
template <class T>
Shared<T> MapShared(const char* path) {
  const int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* memory = ftruncate(descriptor, sizeof(T)) == 0
                     ? mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
                     : MAP_FAILED;
  if (memory == MAP_FAILED) {
    std::perror(path);
    std::abort();
  }
  close(descriptor);
  return Shared<T>(static_cast<T*>(memory));
}

}  // namespace epochcast::process
