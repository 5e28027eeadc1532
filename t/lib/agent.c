/*
 * agent.c
 *	  Act for a test in the guest, where its servers run.
 *
 * Requests arrive on standard input, which is the guest's serial port, and
 * answers go back the same way.  A request opens a stream, which yields any
 * number of DATA frames and then one END.  NumaTest::Channel is the other
 * side.  Files and sockets are handled here, without a new process, because
 * starting one is what an emulator does worst.
 *
 * When the test hangs up, the agent exits, and with that the guest powers off.
 */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_STREAMS 1000
#define CHANNEL STDIN_FILENO

enum
{
	CONNECT = 'C', /* socket path */
	DATA = 'D',	   /* bytes, in either direction */
	END = 'E',	   /* from here, with an errno or exit status; to here, to close */
	GLOB = 'G',	   /* pattern */
	KILL = 'K',	   /* "pid signal" */
	PID = 'P',	   /* from here: the pid of a command */
	READ = 'R',	   /* path */
	WRITE = 'W',   /* path, NUL, contents */
	EXECUTE = 'X'  /* shell command */
};

typedef struct Frame
{
	uint32_t stream;
	uint32_t type;
	uint32_t length;
	char data[65536];
} Frame;

#define HEADER_SIZE (3 * sizeof(uint32_t))

typedef struct Stream
{
	uint32_t id;
	int fd;	   /* -1 once a command has closed its output */
	pid_t pid; /* 0 for a socket */
} Stream;

static Stream streams[MAX_STREAMS];
static int nstreams;
static Frame reply;

/* Returns 0, or an errno. */
static int
write_all(int fd, const char *data, size_t length)
{
	while (length > 0)
	{
		ssize_t n = write(fd, data, length);

		if (n < 0)
			return errno;
		data += n;
		length -= n;
	}
	return 0;
}

static void
receive(void *data, size_t length)
{
	while (length > 0)
	{
		ssize_t n = read(CHANNEL, data, length);

		if (n <= 0)
			exit(0);
		data = (char *) data + n;
		length -= n;
	}
}

/* Send the first bytes of reply.data. */
static void
send_reply(uint32_t stream, uint32_t type, size_t length)
{
	reply.stream = stream;
	reply.type = type;
	reply.length = length;
	if (write_all(CHANNEL, (char *) &reply, HEADER_SIZE + length) != 0)
		exit(0);
}

static void
send_number(uint32_t stream, uint32_t type, int number)
{
	send_reply(stream, type, snprintf(reply.data, sizeof(reply.data), "%d", number));
}

/* Pass on one read's worth, and return what read() did. */
static ssize_t
forward(uint32_t stream, int fd)
{
	ssize_t n = read(fd, reply.data, sizeof(reply.data));

	if (n > 0)
		send_reply(stream, DATA, n);
	return n;
}

static void
end_stream(Stream *stream, int status)
{
	if (stream->fd >= 0)
		close(stream->fd);
	send_number(stream->id, END, status);
	*stream = streams[--nstreams];
}

static int
read_file(uint32_t id, const char *path)
{
	int fd = open(path, O_RDONLY);
	ssize_t n;
	int error;

	if (fd < 0)
		return errno;
	do
		n = forward(id, fd);
	while (n > 0);
	error = n < 0 ? errno : 0;
	close(fd);
	return error;
}

static int
write_file(const char *path, const char *data, size_t length)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
	int error;

	if (fd < 0)
		return errno;
	error = write_all(fd, data, length);
	close(fd);
	return error;
}

static int
list_files(uint32_t id, const char *pattern)
{
	glob_t found;
	int result = glob(pattern, 0, NULL, &found);

	for (size_t i = 0; result == 0 && i < found.gl_pathc; i++)
		send_reply(id, DATA,
				   snprintf(reply.data, sizeof(reply.data), "%s\n", found.gl_pathv[i]));
	globfree(&found);
	return result == 0 || result == GLOB_NOMATCH ? 0 : EIO;
}

static int
send_signal(const char *request)
{
	char *rest;
	pid_t pid = (pid_t) strtol(request, &rest, 10);

	return kill(pid, (int) strtol(rest, NULL, 10)) == 0 ? 0 : errno;
}

static void
add_stream(uint32_t id, int fd, pid_t pid)
{
	if (nstreams == MAX_STREAMS)
		errx(1, "more than %d sessions and commands at once", MAX_STREAMS);
	streams[nstreams++] = (Stream){id, fd, pid};
}

static void
connect_socket(uint32_t id, const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (fd >= 0 && connect(fd, (struct sockaddr *) &address, sizeof(address)) == 0)
		add_stream(id, fd, 0);
	else
	{
		send_number(id, END, errno);
		close(fd);
	}
}

static void
execute(uint32_t id, char *command)
{
	char *argv[] = {"sh", "-c", command, NULL};
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int output[2];
	pid_t pid;

	if (pipe2(output, O_CLOEXEC) != 0 || fcntl(output[0], F_SETFL, O_NONBLOCK) != 0)
		err(1, "pipe");
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&files, output[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&files, output[1], STDERR_FILENO);
	posix_spawnattr_init(&attributes);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
											  POSIX_SPAWN_SETSIGDEF);
	errno = posix_spawn(&pid, "/bin/sh", &files, &attributes, argv, environ);
	if (errno != 0)
		err(1, "/bin/sh");
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	close(output[1]);
	add_stream(id, output[0], pid);
	send_number(id, PID, pid);
}

static void
serve_request(void)
{
	uint32_t header[3];
	uint32_t id;
	size_t length;
	size_t skip;
	char *data;

	receive(header, sizeof(header));
	id = header[0];
	length = header[2];
	if ((data = calloc(length + 1, 1)) == NULL)
		err(1, "calloc");
	receive(data, length);
	switch (header[1])
	{
		case CONNECT:
			connect_socket(id, data);
			break;
		case DATA:
		case END:
			for (int i = 0; i < nstreams; i++)
				if (streams[i].id == id && header[1] == END)
					end_stream(&streams[i], 0);
				else if (streams[i].id == id)
					write_all(streams[i].fd, data, length); /* the next read tells */
			break;
		case EXECUTE:
			execute(id, data);
			break;
		case GLOB:
			send_number(id, END, list_files(id, data));
			break;
		case KILL:
			send_number(id, END, send_signal(data));
			break;
		case READ:
			send_number(id, END, read_file(id, data));
			break;
		case WRITE:
			skip = strlen(data) + 1;
			send_number(id, END, write_file(data, data + skip, length - skip));
			break;
		default:
			errx(1, "unknown request %u", header[1]);
	}
	free(data);
}

/* A command ends when it exits, even if a child still holds its output. */
static void
reap_commands(int signals)
{
	struct signalfd_siginfo info;
	int status;

	if (read(signals, &info, sizeof(info)) < 0)
		err(1, "signalfd");
	for (int i = nstreams - 1; i >= 0; i--)
	{
		Stream *stream = &streams[i];

		if (stream->pid == 0 || waitpid(stream->pid, &status, WNOHANG) <= 0)
			continue;
		if (stream->fd >= 0)
			forward(stream->id, stream->fd); /* one read empties a pipe */
		end_stream(stream,
				   WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
	}
}

int
main(void)
{
	static struct pollfd fds[MAX_STREAMS + 2];
	sigset_t mask;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&mask);
	sigaddset(&mask, SIGCHLD);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	fds[0] = (struct pollfd){CHANNEL, POLLIN, 0};
	fds[1] = (struct pollfd){signalfd(-1, &mask, SFD_CLOEXEC), POLLIN, 0};
	send_number(0, END, 0);

	for (;;)
	{
		for (int i = 0; i < nstreams; i++)
			fds[i + 2] = (struct pollfd){streams[i].fd, POLLIN, 0};
		if (poll(fds, nstreams + 2, -1) < 0)
			err(1, "poll");

		/* Output first: what was logged before a request precedes its answer. */
		for (int i = nstreams - 1; i >= 0; i--)
		{
			Stream *stream = &streams[i];

			if (fds[i + 2].revents == 0 || forward(stream->id, stream->fd) > 0)
				continue;
			if (stream->pid == 0)
				end_stream(stream, 0);
			else
			{
				close(stream->fd);
				stream->fd = -1;
			}
		}
		if (fds[1].revents != 0)
			reap_commands(fds[1].fd);
		if (fds[0].revents != 0)
			serve_request();
	}
}
