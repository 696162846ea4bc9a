/* `trace`: polls the daemon for packets, and prints them or writes them as a pcap. */
#include <signal.h>
#include <sodium.h>

#include "base/clock.h"
#include "cli/cli.h"
#include "traces.h"

enum { LAST_ANSWER_SECONDS = 10, POLL_MICROSECONDS = 100000, LINKTYPE_ETHERNET = 1 };

struct session {
	FILE *pcap; /* NULL: lines */
	bool json;
	uint32_t left, shown;
	uint64_t deadline;
};

static volatile sig_atomic_t interrupted;

/* The alarm ends it if the daemon stays silent. */
static void on_signal(int number UNUSED)
{
	alarm(LAST_ANSWER_SECONDS);
	interrupted = true;
}

static void write_frame(FILE *pcap, const json_t *packet)
{
	const char *hex = text_at(packet, "frame") ?: "";
	json_int_t time = integer_at(packet, "microseconds");
	uint8_t bytes[TRACE_BYTES];
	size_t size = 0;

	sodium_hex2bin(bytes, sizeof(bytes), hex, strlen(hex), NULL, &size, NULL);

	uint32_t header[] = {time / 1000000, time % 1000000, size,
			     integer_at(packet, "frame_length")};

	fwrite(header, sizeof(header), 1, pcap);
	fwrite(bytes, size, 1, pcap);
}

static void print_part(const json_t *packet, const char *before, const char *key)
{
	if (text_at(packet, key))
		printf("%s%s", before, text_at(packet, key));
}

static void print_line(const json_t *packet)
{
	time_t seconds = integer_at(packet, "microseconds") / 1000000;
	char clock[16];

	strftime(clock, sizeof(clock), "%T", localtime(&seconds));
	printf("%s.%06lld", clock, integer_at(packet, "microseconds") % 1000000);
	print_part(packet, " ", "interface");
	print_part(packet, " ", "protocol");
	print_part(packet, " ", "source");
	print_part(packet, " > ", "destination");
	print_part(packet, " ", "flags");
	print_part(packet, ", ", "form");
	printf(", %lld bytes", integer_at(packet, "length"));
	print_part(packet, ", service ", "service");
	print_part(packet, ", tenant ", "tenant");
	print_part(packet, ", backend ", "backend");
	print_part(packet, ": ", "verdict");
	print_part(packet, " as ", "reason");
	printf("\n");
}

static void show(struct session *session, json_t *packets)
{
	for_each_item(packet, packets) {
		if (!session->left)
			break;
		session->left -= session->left != UNSET;
		session->shown++;
		if (session->pcap)
			write_frame(session->pcap, packet);
		if (session->json && !json_dumpf(packet, stdout, JSON_COMPACT))
			printf("\n");
		else if (!session->pcap)
			print_line(packet);
	}
	fflush(NULL);
}

static int read_options(struct invocation *invocation, struct session *session)
{
	json_t *options = json_object_get(invocation->request, "options");
	uint32_t sample = 1;
	int error = option_duration(invocation, "for", &session->deadline);

	if (error)
		return error;
	if (json_array_size(json_object_get(options, "tenant_list")) > 1 ||
	    json_array_size(json_object_get(options, "backend_list")) > 1)
		return misuse(invocation->report, "trace takes one --tenant and one --backend");
	session->json = json_object_get(options, "json");
	if (session->json && !text_compare(text_at(options, "write"), "-"))
		return misuse(invocation->report,
			      "--json and --write - would share standard output");
	session->deadline =
		text_at(options, "for") ? session->deadline + now_milliseconds() : UINT64_MAX;
	error = option_count(invocation, "count", UNSET - 1, &session->left)
			?: option_count(invocation, "sample", UINT32_MAX, &sample);
	option_set(invocation, "one-in", json_integer(sample));
	return error;
}

static int open_pcap(const char *path, struct session *session, struct report *report)
{
	static const uint32_t header[] = {0xa1b2c3d4, 2 | 4 << 16, 0,
					  0,	      TRACE_BYTES, LINKTYPE_ETHERNET};

	session->pcap =
		strcmp(path, "-") != 0 ? fopen(path, "we") : fdopen(dup(STDOUT_FILENO), "w");
	if (!session->pcap || fwrite(header, sizeof(header), 1, session->pcap) != 1)
		return fail(report, -errno, "cannot write %s", path);
	return 0;
}

static bool is_over(const struct session *session)
{
	return interrupted || !session->left || now_milliseconds() >= session->deadline ||
	       ferror(stdout) || (session->pcap && ferror(session->pcap));
}

int run_trace(struct invocation *invocation)
{
	const char *path = request_text(invocation->request, "write");
	struct session session = {.left = UNSET};
	int error = read_options(invocation, &session);
	json_int_t missed = 0;

	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	for (bool first = true, last = false; !error && !last; first = false) {
		json_auto_t *result = NULL;

		last = !first && is_over(&session);
		if (last)
			option_set(invocation, "last", json_true());
		/* The file is touched only once the daemon has taken the filter. */
		error = ask_with(invocation, invocation->request, &result)
				?: first && path ? open_pcap(path, &session, invocation->report)
						 : 0;
		if (error)
			break;
		if (first)
			fprintf(stderr, "tracing\n");
		option_set(invocation, "ticket", json_incref(json_object_get(result, "ticket")));
		missed = integer_at(result, "missed");
		show(&session, json_object_get(result, "packets"));
		if (!is_over(&session))
			usleep(POLL_MICROSECONDS);
	}
	if (session.pcap && (ferror(session.pcap) | fclose(session.pcap)) && !error)
		error = fail(invocation->report, -errno, "cannot write %s", path);
	if (!error)
		fprintf(stderr, "%u packet%s\n", session.shown, plural(session.shown));
	if (missed && session.left)
		fprintf(stderr, "%lld more came too fast; narrow the filter, or use --sample\n",
			missed);
	return error;
}
