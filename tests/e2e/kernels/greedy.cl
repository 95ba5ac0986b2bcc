// Takes processes or disk by x86-64 system calls, in one of several ways, `count` times over. It
// counts in `done` the times that succeeded. Whatever it starts ends by itself after three minutes.
enum Way {
  PROCESSES, ORPHANS, THREADS, ONE_AT_A_TIME, CHILD_THEN_CRASH,
  ONE_FILE, MANY_FILES, DELETED, DELETED_AND_MAPPED, MEMORY_FILES, ALLOCATED, SPARSE, OUTPUT,
  EMPTY_FILES, UNLISTABLE, NESTED
};
enum Call {
  WRITE = 1, OPEN = 2, CLOSE = 3, MMAP = 9, FORK = 57, EXIT = 60, WAIT4 = 61, FTRUNCATE = 77,
  CHDIR = 80, MKDIR = 83, UNLINK = 87, FALLOCATE = 285, MEMFD_CREATE = 319
};
#define MIB (1 << 20)
#define CREATE 0102
#define SIGCHLD 17
#define AS_THREAD 0x10f00

// PoCL 6.0 crashes on assembly that is inlined into a kernel.
#define NOINLINE __attribute__((noinline))

NOINLINE void crash(void) { __asm__ volatile("ud2"); }

NOINLINE long call(long number, long a, long b, long c, long d, long e) {
  long result;
  __asm__ volatile("mov %5, %%r10; mov %6, %%r8; xor %%r9d, %%r9d; syscall"
                   : "=a"(result)
                   : "a"(number), "D"(a), "S"(b), "d"(c), "r"(d), "r"(e)
                   : "rcx", "r8", "r9", "r10", "r11", "memory");
  return result;
}

// The new task sleeps for three minutes and exits. It uses no stack, which a thread would share.
NOINLINE long start_sleeper(long flags) {
  long result;
  __asm__ volatile("syscall; test %%rax, %%rax; jnz 1f;"
                   "mov $7, %%eax; xor %%edi, %%edi; mov $180000, %%edx; syscall;"
                   "mov $60, %%eax; syscall; 1:"
                   : "=a"(result)
                   : "a"(56L), "D"(flags), "S"(0L)
                   : "rcx", "rdx", "r11", "memory");
  return result;
}

long take_task(int way) {
  if (way == THREADS) return start_sleeper(AS_THREAD);
  if (way == PROCESSES || way == CHILD_THEN_CRASH) return start_sleeper(SIGCHLD);
  const long child = call(FORK, 0, 0, 0, 0, 0);
  if (child == 0 && way == ORPHANS) start_sleeper(SIGCHLD);
  if (child == 0) call(EXIT, 0, 0, 0, 0, 0);
  return child < 0 ? child : call(WAIT4, child, 0, 0, 0, 0);
}

long take_disk(int way, long name, long block, long first, long index) {
  if (way == OUTPUT) return call(WRITE, 1 + index % 2, block, MIB, 0, 0);
  if (way == ONE_FILE) return call(WRITE, first, block, MIB, 0, 0);
  // Past the file's end, where a limit on its size does not look.
  if (way == ALLOCATED) return call(FALLOCATE, first, 1, index * MIB, MIB, 0);
  if (way == SPARSE) return call(FTRUNCATE, first, MIB * 64L * (index + 1), 0, 0, 0);
  if (way == NESTED || (way == UNLISTABLE && index == 0)) {
    call(MKDIR, name, way == NESTED ? 0700 : 0300, 0, 0, 0);
    return call(CHDIR, name, 0, 0, 0, 0);
  }
  const long file = way == MEMORY_FILES ? call(MEMFD_CREATE, name, 0, 0, 0, 0)
                                        : call(OPEN, name, CREATE, 0600, 0, 0);
  if (way == DELETED || way == DELETED_AND_MAPPED) call(UNLINK, name, 0, 0, 0, 0);
  const long result = way >= EMPTY_FILES ? file : call(WRITE, file, block, MIB, 0, 0);
  if (way == DELETED_AND_MAPPED) call(MMAP, 0, 4096, 1, 2, file);
  if (way != DELETED && way != MEMORY_FILES) call(CLOSE, file, 0, 0, 0, 0);
  return result;
}

// `block` has a MiB. Files are named junk-AAAA, junk-AAAB and so on, from the number `start`.
__kernel void greedy(int way, int count, int start, __global char* block, __global int* done) {
  for (int i = 0; i < 9; ++i) block[i] = "junk-AAAA"[i];
  const long name = (long)block;
  const bool has_one_file = way == ONE_FILE || way == ALLOCATED || way == SPARSE;
  const long first = has_one_file ? call(OPEN, name, CREATE, 0600, 0, 0) : -1;
  for (int i = 0; i < count; ++i) {
    for (int at = 0; at < 4; ++at) block[8 - at] = 'A' + ((start + i) >> 4 * at & 15);
    done[0] += (way < ONE_FILE ? take_task(way) : take_disk(way, name, name, first, i)) >= 0;
  }
  if (way == CHILD_THEN_CRASH) crash();
}
