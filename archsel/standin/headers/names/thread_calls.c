/* For C that called these with no declaration, which the compiler let pass. An enum is passed as an int.
   cudaThreadSetLimit is not here: such a call does not convert its argument to size_t. */
int cudaDeviceSynchronize(void);
int cudaDeviceReset(void);
int cudaDeviceGetLimit(void* value, int limit);
int cudaDeviceGetCacheConfig(void* config);
int cudaDeviceSetCacheConfig(int config);

__attribute__((weak)) int cudaThreadSynchronize(void) { return cudaDeviceSynchronize(); }
__attribute__((weak)) int cudaThreadExit(void) { return cudaDeviceReset(); }
__attribute__((weak)) int cudaThreadGetLimit(void* value, int limit) { return cudaDeviceGetLimit(value, limit); }
__attribute__((weak)) int cudaThreadGetCacheConfig(void* config) { return cudaDeviceGetCacheConfig(config); }
__attribute__((weak)) int cudaThreadSetCacheConfig(int config) { return cudaDeviceSetCacheConfig(config); }
