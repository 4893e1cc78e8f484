/* CUDA, played by counters, for ONNX Runtime's real CUDA provider to run over. cuda_stub.py builds
 * it, and adds a function that returns 0 for each other symbol that the provider needs.
 *
 * No kernel runs and nothing is uploaded. So it shows memory and counts, and never values or time.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

extern struct counts {
    int64_t capacity, held, peak, allocations, launches, waits, uploaded, downloaded, copied;
} counts;

enum { SUCCESS, OUT_OF_MEMORY = 2 };

static inline int handle(void **made) {
    *made = malloc(1);
    return SUCCESS;
}

static inline int answer(int *into, int value) {
    *into = value;
    return SUCCESS;
}

/* One GPU of compute capability 8.9, such as an L40S. The numbers are cudaDeviceAttr's. */
static inline int attribute(int which) {
    switch (which) {
    case 8: return 49152;
    case 10: return 32;
    case 5: return INT32_MAX;
    case 16: return 142;
    case 75: return 8;
    case 76: return 9;
    case 81: case 97: return 101376;
    default: return 1024;
    }
}

#ifdef CUDART
struct counts counts = {.capacity = 1LL << 40};

enum { TO_DEVICE = 1, TO_HOST, ON_DEVICE, PAGE = 4096, GRAIN = 2 << 20 };

/* The driver hands out large blocks in whole pages of 2 MiB, and packs small ones together. */
static int64_t charged(size_t size) {
    size_t grain = size > GRAIN / 2 ? GRAIN : 512;
    return (size + grain - 1) / grain * grain;
}

/* Device memory is mapped with no access, so the host crashes if it reads any, as it really would. */
int cudaMalloc(void **address, size_t size) {
    if (counts.held + charged(size) > counts.capacity) return OUT_OF_MEMORY;
    char *start = mmap(0, PAGE + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || mprotect(start, PAGE, PROT_READ | PROT_WRITE)) abort();
    *(size_t *)start = size;
    *address = start + PAGE;
    counts.allocations++;
    if ((counts.held += charged(size)) > counts.peak) counts.peak = counts.held;
    return SUCCESS;
}

int cudaFree(char *address) {
    if (!address) return SUCCESS;
    size_t size = *(size_t *)(address - PAGE);
    counts.held -= charged(size);
    counts.waits++;
    return munmap(address - PAGE, PAGE + size);
}

/* A download starts with small whole numbers at random, and the rest is zeros. As token ids they
 * are plain text, and so is the place of their largest. So a reply never stops or repeats itself. */
int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind) {
    if (kind == TO_DEVICE) counts.uploaded += size;
    else if (kind == ON_DEVICE) counts.copied += size;
    else if (kind == TO_HOST) {
        counts.downloaded += size;
        memset(to, 0, size);
        for (size_t n = 0; n < size / 4 && n < 256; n++) ((float *)to)[n] = rand() % 200;
    } else abort();
    return SUCCESS;
}

int cudaMemcpy(void *to, const void *from, size_t size, int kind) {
    counts.waits += kind == TO_HOST;
    return cudaMemcpyAsync(to, from, size, kind);
}

int cudaMemcpy2DAsync(void *to, size_t _, void *from, size_t __, size_t width, size_t rows, int kind) {
    return cudaMemcpyAsync(to, from, width * rows, kind);
}

static int waited(void) { counts.waits++; return SUCCESS; }
int cudaDeviceSynchronize(void) { return waited(); }
int cudaStreamSynchronize(void) { return waited(); }
int cudaEventSynchronize(void) { return waited(); }

int cudaMallocHost(void **address, size_t size) { return posix_memalign(address, PAGE, size); }
int cudaHostAlloc(void **address, size_t size) { return cudaMallocHost(address, size); }
int cudaFreeHost(void *address) { free(address); return SUCCESS; }

int cudaMemGetInfo(size_t *spare, size_t *total) {
    *total = counts.capacity;
    *spare = counts.capacity - counts.held;
    return SUCCESS;
}

int cudaGetDeviceProperties(char *properties) {
    int *numbers = (int *)properties;
    memset(properties, 0, 1008);
    strcpy(properties, "Counting stub");
    *(size_t *)(properties + 288) = counts.capacity;
    *(size_t *)(properties + 296) = attribute(8);
    numbers[76] = 65536;
    numbers[77] = attribute(10);
    numbers[80] = numbers[81] = numbers[82] = 1024, numbers[83] = 64;
    numbers[84] = INT32_MAX, numbers[85] = numbers[86] = 65535;
    numbers[90] = attribute(75), numbers[91] = attribute(76), numbers[96] = attribute(16);
    return SUCCESS;
}

int cudaDeviceGetAttribute(int *value, int which) { return answer(value, attribute(which)); }
int cudaGetDevice(int *device) { return answer(device, 0); }
int cudaGetDeviceCount(int *devices) { return answer(devices, 1); }
int cudaDriverGetVersion(int *version) { return answer(version, 13000); }
int cudaRuntimeGetVersion(int *version) { return answer(version, 13000); }
int cudaStreamIsCapturing(void *stream, int *status) { return answer(status, 0); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { return answer(blocks, 1); }
int cudaStreamCreate(void **stream) { return handle(stream); }
int cudaStreamCreateWithFlags(void **stream) { return handle(stream); }
int cudaStreamCreateWithPriority(void **stream) { return handle(stream); }
int cudaEventCreate(void **event) { return handle(event); }
int cudaEventCreateWithFlags(void **event) { return handle(event); }
const char *cudaGetErrorName(int error) { return "cudaError"; }
const char *cudaGetErrorString(int error) { return error == OUT_OF_MEMORY ? "out of memory" : ""; }
#endif

#ifdef CUDA
int cuDeviceGet(int *device) { return answer(device, 0); }
int cuDeviceGetCount(int *devices) { return answer(devices, 1); }
int cuDeviceGetName(char *name) { strcpy(name, "Counting stub"); return SUCCESS; }
int cuDeviceGetAttribute(int *value, int which) { return answer(value, attribute(which)); }
int cuDeviceTotalMem_v2(size_t *total) { *total = counts.capacity; return SUCCESS; }
int cuDriverGetVersion(int *version) { return answer(version, 13000); }
#endif

#ifdef CUBLAS
int cublasCreate_v2(void **made) { return handle(made); }
int cublasGetMathMode(void *_, int *mode) { return answer(mode, 0); }
#endif

#ifdef CUBLASLT
int cublasLtCreate(void **made) { return handle(made); }
#endif

#ifdef CUDNN
int cudnnCreate(void **made) { return handle(made); }
size_t cudnnGetVersion(void) { return 91200; }
const char *cudnnGetErrorString(void) { return ""; }

static int no_bytes(size_t *size) { *size = 0; return SUCCESS; }
int cudnnGetReductionIndicesSize(void *_, void *op, void *x, void *y, size_t *size) { return no_bytes(size); }
int cudnnGetReductionWorkspaceSize(void *_, void *op, void *x, void *y, size_t *size) { return no_bytes(size); }

/* Each question about a convolution's plan has one answer, which is zero: so there is one engine,
 * and it needs no workspace. */
int cudnnBackendCreateDescriptor(int kind, void **made) { return handle(made); }
int cudnnBackendGetAttribute(void *_, int name, int type, int64_t room, int64_t *found, void *into) {
    enum { INT64 = 3, NUMERICAL_NOTE = 11, BEHAVIOR_NOTE = 19, INT32 = 23 };
    if (found) *found = type != NUMERICAL_NOTE && type != BEHAVIOR_NOTE;
    if (room && (type == INT64 || type == INT32)) memset(into, 0, type == INT64 ? 8 : 4);
    return SUCCESS;
}
#endif
