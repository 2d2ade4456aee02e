// relay: forwards loopback connections to one loopback port, as slowly as a distant S3 would answer.
// Bytes move by splice and are never looked at, so TLS passes through and little CPU is spent.
// Prints its port. Answers each line on stdin with "BYTES_SENT CONNECTIONS"; ends with stdin.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { CHUNK = 1 << 20 };
// A thread that woke late may catch up by this much; an idle connection saves up no more.
static const double CATCH_UP_S = 0.01;

struct connection {
  int client, server;
  atomic_bool answered;  // The server spoke last, so the client's next bytes begin a request.
};

static double delay_s, bytes_per_s;
static int server_port;
static atomic_ulong bytes_sent, connections;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

static void sleep_until(double moment) {
  struct timespec t = {moment, (moment - (long)moment) * 1e9};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL);
}

static void fail(const char *what) {
  perror(what);
  exit(1);
}

static void forward(struct connection *c, int from, int to) {
  int held[2];
  if (pipe(held)) fail("relay: pipe");
  fcntl(held[0], F_SETPIPE_SZ, CHUNK);
  double wire_free = 0;
  ssize_t left;
  while ((left = splice(from, NULL, held[1], NULL, CHUNK, SPLICE_F_MOVE)) > 0) {
    if (from == c->server) {
      c->answered = 1;
    } else {
      bytes_sent += left;
      if (atomic_exchange(&c->answered, 0) && delay_s) sleep_until(now() + delay_s);
    }
    if (bytes_per_s) {
      double earliest = now() - CATCH_UP_S;
      wire_free = (wire_free > earliest ? wire_free : earliest) + left / bytes_per_s;
      sleep_until(wire_free);
    }
    for (ssize_t moved; left && (moved = splice(held[0], NULL, to, NULL, left, SPLICE_F_MOVE)) > 0;) left -= moved;
    if (left) break;
  }
  // An orderly end is passed on; after an error neither direction may keep waiting.
  shutdown(to, left ? SHUT_RDWR : SHUT_WR);
  if (left) shutdown(from, SHUT_RDWR);
  close(held[0]);
  close(held[1]);
}

static void *forward_replies(void *connection) {
  struct connection *c = connection;
  forward(c, c->server, c->client);
  return NULL;
}

static struct sockaddr_in loopback(int port) {
  return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

static void *serve(void *client) {
  struct connection c = {.client = (long)client, .server = socket(AF_INET, SOCK_STREAM, 0)};
  struct sockaddr_in address = loopback(server_port);
  int on = 1;
  setsockopt(c.client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(c.server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  pthread_t replies;
  if (!connect(c.server, (struct sockaddr *)&address, sizeof address) &&
      !pthread_create(&replies, NULL, forward_replies, &c)) {
    forward(&c, c.client, c.server);
    pthread_join(replies, NULL);
  }
  close(c.client);
  close(c.server);
  return NULL;
}

static void *accept_clients(void *listener) {
  for (;;) {
    long client = accept((long)listener, NULL, NULL);
    pthread_t thread;
    if (client < 0 || pthread_create(&thread, NULL, serve, (void *)client)) fail("relay: accept");
    pthread_detach(thread);
    connections++;
  }
}

int main(int argc, char **argv) {
  if (argc != 4) { fputs("usage: relay PORT DELAY_MS BYTES_A_SECOND (0: no delay, no limit)\n", stderr); return 2; }
  server_port = atoi(argv[1]);
  delay_s = atof(argv[2]) / 1e3;
  bytes_per_s = atof(argv[3]);
  signal(SIGPIPE, SIG_IGN);
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  setpriority(PRIO_PROCESS, 0, -20);  // A real network does not queue for the client's CPU.

  long listener = socket(AF_INET, SOCK_STREAM, 0);
  struct sockaddr_in address = loopback(0);
  socklen_t length = sizeof address;
  if (bind(listener, (struct sockaddr *)&address, length) || listen(listener, 4096) ||
      getsockname(listener, (struct sockaddr *)&address, &length))
    fail("relay: listen");
  pthread_t acceptor;
  if (pthread_create(&acceptor, NULL, accept_clients, (void *)listener)) fail("relay: thread");
  setlinebuf(stdout);
  printf("%d\n", ntohs(address.sin_port));
  for (char line[16]; fgets(line, sizeof line, stdin);)
    printf("%lu %lu\n", atomic_exchange(&bytes_sent, 0), atomic_exchange(&connections, 0));
  return 0;
}
