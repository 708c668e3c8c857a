// Runs the kernels for emulated.py, inside qemu. Usage: kernel_server LIBRARY SHARED_FILE ADDRESS BYTES
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef long Kernel(long, long, long, long, long, long, long, long, long, long);  // spare arguments do no harm
void GOMP_parallel(void (*)(void *), void *, unsigned, unsigned);

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW), *address = (void *)atol(arguments[3]);
    const int file = open(arguments[2], O_RDWR);
    if (!library || mmap(address, atol(arguments[4]), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) != address) return 1;
    ((void (*)(void *))dlsym(library, "use_threads"))(GOMP_parallel);
    struct { char name[32]; long a[10]; } call;
    while (fread(&call, sizeof call, 1, stdin)) {
        const long *a = call.a;
        Kernel *kernel = (Kernel *)dlsym(library, call.name);
        const long result = kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
        fwrite(&result, sizeof result, 1, stdout), fflush(stdout);
    }
}
