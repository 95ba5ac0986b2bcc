// PoCL 6.0 crashes on assembly that is inlined into a kernel.
__attribute__((noinline)) long enter_linux(long number, long a, long b, long c) {
  long result;
  __asm__ volatile("syscall"
                   : "=a"(result)
                   : "a"(number), "D"(a), "S"(b), "d"(c)
                   : "rcx", "r11", "memory");
  return result;
}

// Makes one x86-64 system call, as any kernel on a CPU device can. An argument of -1 stands for the
// address of `text`.
__kernel void system_call(__global long* call, __global char* text) {
  long a[4];
  for (int i = 0; i < 4; ++i) a[i] = call[i] == -1 ? (long)text : call[i];
  call[0] = enter_linux(a[0], a[1], a[2], a[3]);
}
