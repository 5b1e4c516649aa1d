// Preloaded under `archsel run --intercept`. A call of any .../bin/nvcc reaches the stand-in, and a look under a
// toolkit's usual folder sees the chosen one. The functions are declared here, since libc's headers rename some.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 4096 };
static int (*real_access)(const char*, int);

static const char* root(void) { return getenv("ARCHSEL_RUN_INSIDE") ? NULL : getenv("ARCHSEL_RUN_ROOT"); }

static const char* under_root(const char* rest, const char* otherwise, char* buffer) {
  const char* top = root();
  if (!top || strlen(top) + strlen(rest) >= LONGEST) return otherwise;
  strcpy(stpcpy(buffer, top), rest);
  if (!real_access) real_access = dlsym(RTLD_NEXT, "access");
  int before = errno, is_there = real_access(buffer, 0) == 0;
  errno = before;
  return is_there ? buffer : otherwise;
}

static int is_nvcc(const char* path) {
  size_t length = strlen(path);
  if (length < 9 || strcmp(path + length - 9, "/bin/nvcc")) return 0;
  return !strstr(path, "/archsel/run-");  // a stand-in that a build has cached keeps its toolkit
}

// What follows /usr/local/cuda, /opt/cuda-12.1 and the like; else NULL.
static const char* within_a_toolkit(const char* path) {
  const char* rest = !strncmp(path, "/usr/local/cuda", 15) ? path + 15 : !strncmp(path, "/opt/cuda", 9) ? path + 9 : NULL;
  if (rest && *rest == '-') rest += 1 + strspn(rest + 1, "0123456789.");
  return rest && (*rest == '/' || !*rest) ? rest : NULL;
}

static const char* to_run(const char* path, char* buffer) {
  if (!path) return path;
  const char* rest = is_nvcc(path) ? "/bin/nvcc" : within_a_toolkit(path);
  return rest ? under_root(rest, path, buffer) : path;
}

// Make looks before it runs a program. For others, a search of PATH must not find an nvcc in every folder.
static const char* to_see(const char* path, char* buffer) {
  const char* name = program_invocation_short_name;
  if (path && (strcasestr(path, "cuda") || !strcmp(name, "make") || !strcmp(name, "gmake"))) return to_run(path, buffer);
  return path;
}

// Looked up at the start too, since that is not safe after vfork.
#define WRAP(type, name, changed, parameters, arguments)                                     \
  static type(*next_##name) parameters;                                                      \
  __attribute__((constructor)) static void find_##name(void) { next_##name = dlsym(RTLD_NEXT, #name); } \
  type name parameters {                                                                     \
    char buffer[LONGEST];                                                                    \
    if (!next_##name) find_##name();                                                         \
    path = changed(path, buffer);                                                            \
    return next_##name arguments;                                                            \
  }
#define WORDS char* const*
#define SPAWN(name) \
  WRAP(int, name, to_run, (void* id, const char* path, void* a, void* b, WORDS c, WORDS d), (id, path, a, b, c, d))
#define STAT(name) WRAP(int, name, to_see, (const char* path, void* facts), (path, facts))
#define OLD_STAT(name) WRAP(int, name, to_see, (int version, const char* path, void* facts), (version, path, facts))
#define STAT_AT(name) WRAP(int, name, to_see, (int at, const char* path, void* facts, int how), (at, path, facts, how))
#define ACCESS(name) WRAP(int, name, to_see, (const char* path, int mode), (path, mode))

WRAP(int, execv, to_run, (const char* path, WORDS words), (path, words))
WRAP(int, execvp, to_run, (const char* path, WORDS words), (path, words))
WRAP(int, execve, to_run, (const char* path, WORDS words, WORDS env), (path, words, env))
WRAP(int, execvpe, to_run, (const char* path, WORDS words, WORDS env), (path, words, env))
SPAWN(posix_spawn)
SPAWN(posix_spawnp)
STAT(stat)
STAT(stat64)
STAT(lstat)
STAT(lstat64)
OLD_STAT(__xstat)
OLD_STAT(__xstat64)
OLD_STAT(__lxstat)
OLD_STAT(__lxstat64)
STAT_AT(fstatat)
STAT_AT(fstatat64)
ACCESS(access)
ACCESS(eaccess)
ACCESS(euidaccess)
WRAP(int, faccessat, to_see, (int at, const char* path, int mode, int how), (at, path, mode, how))
WRAP(int, statx, to_see, (int at, const char* path, int how, unsigned mask, void* facts), (at, path, how, mask, facts))
WRAP(void*, opendir, to_see, (const char* path), (path))

// Only for reading: nothing may be written into the chosen toolkit under another's name.
#define to_read(path, buffer) (mode[0] == 'r' && !strchr(mode, '+') ? to_see(path, buffer) : path)
WRAP(void*, fopen, to_read, (const char* path, const char* mode), (path, mode))
WRAP(void*, fopen64, to_read, (const char* path, const char* mode), (path, mode))
