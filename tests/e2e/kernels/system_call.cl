// Makes one x86-64 system call, as any kernel on a CPU device can. An argument of -1 stands for the
// address of `text`.
__kernel void system_call(__global long* call, __global char* text) {
  long a[4];
  for (int i = 0; i < 4; ++i) a[i] = call[i] == -1 ? (long)text : call[i];
  long result;
  __asm__ volatile("syscall"
                   : "=a"(result)
                   : "a"(a[0]), "D"(a[1]), "S"(a[2]), "d"(a[3])
                   : "rcx", "r11", "memory");
  call[0] = result;
}
