// Preloaded into efsync by intercept.py. Before each file call on a watched path, it asks the test
// what to do. No libc header that declares a wrapped function is included: the wrappers take six
// machine words, which suits every one of them under Linux's 64-bit calling conventions.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

enum { PATH_ROOM = 8192, RETURNING = 1 << 20, LISTXATTRAT = 465 };
typedef long (*function)(long, long, long, long, long, long);

// libc's own syscall(), as the one at the end of this file replaces it.
static long (*real_syscall(void))(long, ...) {
  static long (*real)(long, ...);
  return real ? real : (real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"));
}
#define syscall real_syscall()

static int is_in_extension(void *address) {
  Dl_info library;
  return dladdr(address, &library) && library.dli_fname && strstr(library.dli_fname, "/_native.");
}

// The absolute path of `name` in the directory `fd`, or of `fd` itself when there is no name.
static void locate(char *path, int fd, const char *name) {
  char link[32] = "/proc/self/cwd";
  long length = 0;
  int prefix = 0;
  if (name && sscanf(name, "/proc/self/fd/%d/%n", &fd, &prefix) == 1) name += prefix;
  if (!name || *name != '/') {
    if (fd != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if ((length = syscall(SYS_readlinkat, AT_FDCWD, link, path, PATH_ROOM / 2)) < 0) length = 0;
    if (name && *name) path[length++] = '/';
  }
  snprintf(path + length, PATH_ROOM - length, "%s", name ? name : "");
}

// INTERCEPT_ROOTS holds absolute paths, one on each line.
static int watched(const char *path) {
  for (const char *root = getenv("INTERCEPT_ROOTS"), *end; root && (end = strchr(root, '\n')); root = end + 1)
    if (!strncmp(path, root, end - root) && (!path[end - root] || path[end - root] == '/')) return 1;
  return 0;
}

// The answer: 0 to go on, an errno to fail with, minus an errno to fail with after the call, or
// RETURNING plus a value to return without making the call.
// Each question has its own connection, which makes this safe across threads and fork.
static int ask(const char *kind, int fd, const char *name, void *caller) {
  int saved = errno, answer = 0;
  char path[PATH_ROOM], question[PATH_ROOM + 64];
  locate(path, fd, name);
  if (watched(path)) {
    struct sockaddr_un test = {AF_UNIX};
    snprintf(test.sun_path, sizeof test.sun_path, "%s", getenv("INTERCEPT_SOCKET"));
    int length = snprintf(question, sizeof question, "%s %ld %d %s", kind, syscall(SYS_getpid),
                          is_in_extension(caller), path);
    int line = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), refused;
    while ((refused = connect(line, (struct sockaddr *)&test, sizeof test)) && errno == EINTR) continue;
    if (!refused && send(line, question, length, MSG_NOSIGNAL) > 0)
      while (recv(line, &answer, sizeof answer, 0) < 0 && errno == EINTR) continue;
    syscall(SYS_close, line);
  }
  errno = saved;
  return answer;
}

// `undo` runs when a call that worked is reported as failed. A failed close still closes.
#define WRAP_FULLY(symbol, kind, fd, name, failure, undo)                       \
  long wrap_##symbol(long, long, long, long, long, long) __asm__(#symbol);      \
  long wrap_##symbol(long a, long b, long c, long d, long e, long f) {          \
    static function real;                                                       \
    if (!real) real = (function)dlsym(RTLD_NEXT, #symbol);                      \
    void *caller = __builtin_return_address(0);                                 \
    int answer = ask(kind, fd, (const char *)(name), caller);                   \
    if (!answer) return real(a, b, c, d, e, f);                                 \
    if (answer >= RETURNING) return answer - RETURNING;                         \
    if (answer < 0 || !strcmp(kind, "close")) {                                 \
      __attribute__((unused)) long result = real(a, b, c, d, e, f);             \
      undo;                                                                     \
    }                                                                           \
    errno = abs(answer);                                                        \
    return failure;                                                             \
  }
#define WRAP(symbol, kind, fd, name) WRAP_FULLY(symbol, kind, fd, name, -1, )
#define ON_FD(symbol, kind) WRAP(symbol, kind, a, 0)
#define ON_PATH(symbol, kind) WRAP(symbol, kind, AT_FDCWD, a)
#define IN_DIR(symbol, kind) WRAP(symbol, kind, a, b)
#define OPEN(symbol, fd, name, flags) \
  WRAP_FULLY(symbol, (flags & O_CREAT ? "create" : "open"), fd, name, -1, syscall(SYS_close, result))

OPEN(open, AT_FDCWD, a, b) OPEN(open64, AT_FDCWD, a, b) OPEN(openat, a, b, c) OPEN(openat64, a, b, c)
ON_FD(close, "close")
ON_FD(read, "read") ON_FD(readv, "read") ON_FD(pread, "read") ON_FD(pread64, "read")
ON_FD(preadv64, "read") ON_FD(preadv64v2, "read")
ON_FD(write, "write") ON_FD(writev, "write") ON_FD(pwrite, "write") ON_FD(pwrite64, "write")
ON_FD(pwritev64, "write") ON_FD(pwritev64v2, "write")
ON_FD(sendfile, "write") ON_FD(sendfile64, "write") WRAP(copy_file_range, "write", c, 0)
ON_FD(fsync, "sync") ON_FD(fdatasync, "sync") ON_FD(syncfs, "sync")
ON_FD(ftruncate, "truncate") ON_FD(ftruncate64, "truncate")
ON_FD(futimens, "utime") IN_DIR(utimensat, "utime")
ON_FD(fchmod, "chmod") ON_PATH(chmod, "chmod") IN_DIR(fchmodat, "chmod")
ON_FD(fchown, "chown") ON_PATH(chown, "chown") ON_PATH(lchown, "chown") IN_DIR(fchownat, "chown")
ON_FD(fsetxattr, "setxattr") ON_PATH(setxattr, "setxattr") ON_PATH(lsetxattr, "setxattr")
ON_FD(fremovexattr, "setxattr") ON_PATH(lremovexattr, "setxattr")
ON_PATH(llistxattr, "getxattr") ON_PATH(lgetxattr, "getxattr")
ON_PATH(mkdir, "mkdir") IN_DIR(mkdirat, "mkdir")
ON_PATH(mknod, "mknod") IN_DIR(mknodat, "mknod") ON_PATH(mkfifo, "mknod") IN_DIR(mkfifoat, "mknod")
ON_PATH(unlink, "remove") ON_PATH(rmdir, "remove") IN_DIR(unlinkat, "remove")
ON_PATH(readlink, "readlink") IN_DIR(readlinkat, "readlink")
ON_FD(fstat64, "stat") ON_PATH(stat64, "stat") ON_PATH(lstat64, "stat") IN_DIR(fstatat64, "stat")
ON_FD(fstat, "stat") IN_DIR(fstatat, "stat") IN_DIR(statx, "stat")

// These are known by the name that they make.
WRAP(rename, "rename", AT_FDCWD, b) WRAP(renameat, "rename", c, d) WRAP(renameat2, "rename", c, d)
WRAP(link, "link", AT_FDCWD, b) WRAP(linkat, "link", c, d)
WRAP(symlink, "symlink", AT_FDCWD, b) WRAP(symlinkat, "symlink", b, c)

int dirfd(void *);
WRAP_FULLY(opendir, "list", AT_FDCWD, a, 0, ) WRAP_FULLY(fdopendir, "list", a, 0, 0, )
WRAP_FULLY(readdir64, "readdir", dirfd((void *)a), 0, 0, )
WRAP_FULLY(readdir, "readdir", dirfd((void *)a), 0, 0, )

// The extension makes these through syscall().
long wrap_syscall(long, long, long, long, long, long, long) __asm__("syscall");
long wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  void *caller = __builtin_return_address(0);
  int answer = number == SYS_copy_file_range ? ask("write", c, 0, caller)
               : number == SYS_fchown        ? ask("chown", a, 0, caller)
               : number == SYS_fchmod        ? ask("chmod", a, 0, caller)
               : number == LISTXATTRAT       ? ask("listxattrat", a, (const char *)b, caller)
                                             : 0;
  if (answer >= RETURNING) return answer - RETURNING;
  long result = answer > 0 ? -1 : syscall(number, a, b, c, d, e, f);
  if (answer) errno = abs(answer);
  return answer ? -1 : result;
}
