/* Opens the BPF object, and listens to what the libraries say about it. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/utsname.h>
#include <xdp/libxdp.h>

#include "base/log.h"
#include "base/text.h"
#include "dataplane/internal.h"

#include "shardlb.skel.h"

#define KERNEL_SAYS "libbpf: Kernel error message: "
#define LOAD_FAILED "libbpf: prog '" PROGRAM_NAME "': BPF program load failed"

/* The libraries pass on the kernel's reason only by logging it. */
static char kernel_message[256];
static bool load_failed;

static int on_libbpf_log(enum libbpf_print_level level, const char *format, va_list arguments)
{
	CLEANUP(free) char *text = NULL;

	if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0)
		return 0;
	load_failed |= !strncmp(text, LOAD_FAILED, strlen(LOAD_FAILED));
	if (!strncmp(text, KERNEL_SAYS, strlen(KERNEL_SAYS)))
		snprintf(kernel_message, sizeof(kernel_message), "%s",
			 text_trim(text + strlen(KERNEL_SAYS)));
	else if (strstr(text, "'" PROGRAM_NAME)) /* not libxdp's probes, which may fail */
		log_line("%s", text_trim(text));
	return 0;
}

void program_listen(void)
{
	kernel_message[0] = '\0';
	load_failed = false;
	libbpf_set_print(on_libbpf_log);
	libxdp_set_print(NULL);
}

bool kernel_gave_reason(void)
{
	return kernel_message[0];
}

bool kernel_refused_program(void)
{
	return load_failed;
}

const char *program_explain(int error)
{
	return kernel_gave_reason() ? kernel_message : strerror(-error);
}

static bool redirects_buffers(void)
{
	struct utsname system;

	return !uname(&system) && strverscmp(system.release, "6.3") >= 0;
}

void program_close(struct shardlb_bpf *skeleton)
{
	shardlb_bpf__destroy(skeleton);
}

struct shardlb_bpf *program_open(const struct dataplane *dataplane, enum program program)
{
	CLEANUP(program_close) struct shardlb_bpf *skeleton = shardlb_bpf__open();

	if (!skeleton || bpf_map__reuse_fd(skeleton->maps.bss, dataplane->fds[MAP_STATE]) ||
	    (program != PROGRAM_EXPLAIN &&
	     bpf_map__reuse_fd(skeleton->maps.counters, dataplane->fds[MAP_COUNTERS])) ||
	    bpf_map__reuse_fd(skeleton->maps.segments, dataplane->fds[MAP_SEGMENTS]))
		return NULL;
	bpf_program__set_autoload(skeleton->progs.shardlb, program <= PROGRAM_GENERIC);
	bpf_program__set_autoload(skeleton->progs.shardlb_explain, program == PROGRAM_EXPLAIN);
	bpf_program__set_autoload(skeleton->progs.shardlb_probe, program == PROGRAM_CHECKS);
	skeleton->rodata->jiffy_nanoseconds = jiffy_nanoseconds();
	skeleton->rodata->generic_mode = program == PROGRAM_GENERIC;
	skeleton->rodata->redirects_buffers = redirects_buffers();
	return TAKE(skeleton);
}

/* It is kept by a pin, as that of no interface, since close_programs() spares no descriptor. */
static int open_explainer(struct dataplane *dataplane)
{
	int pinned = dataplane->explains ? pin_open_program(dataplane, 0) : -ENOENT;

	if (pinned != -ENOENT)
		return pinned;

	CLEANUP(program_close)
	struct shardlb_bpf *skeleton = program_open(dataplane, PROGRAM_EXPLAIN);
	int error =
		skeleton ? bpf_object__load(skeleton->obj)
				   ?: pin_program(dataplane, 0,
						  bpf_program__fd(skeleton->progs.shardlb_explain))
			 : -ENOMEM;

	dataplane->explains = !error;
	return error ?: pin_open_program(dataplane, 0);
}

int dataplane_inquire(struct dataplane *dataplane, struct inquiry *inquiry)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = inquiry, .data_size_in = sizeof(*inquiry),
		    .data_out = inquiry, .data_size_out = sizeof(*inquiry));
	CLEANUP(close) int fd = open_explainer(dataplane);
	int error = fd < 0 ? fd : bpf_prog_test_run_opts(fd, &run);

	return error ?: run.retval == XDP_PASS ? 0 : -EIO;
}
