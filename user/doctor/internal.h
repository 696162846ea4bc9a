/* `doctor`: what its examinations share. */
#pragma once
#include "doctor/doctor.h"

/* A problem loses packets. A warning may be meant. */
enum severity { PROBLEM, WARNING };

struct finding {
	enum severity severity;
	const char *fault, *remedy;
	const char *command; /* NULL: none would do it */
	const char *place;   /* where to run it; NULL: on the balancer */
	uint32_t alike;	     /* further findings that the same command mends */
};

enum { MAX_FINDINGS_PER_CHECK = 10 };

struct doctor {
	struct dataplane *dataplane;
	const struct placement *placement;
	const struct survey *survey;
	struct attachments attachments;
	link_list links;
	const struct model *model;
	struct mnl_socket *netlink;
	const char *shardlb;	  /* the command that reaches this daemon */
	const json_t *marks;	  /* the counters of a moment ago */
	struct activity activity; /* of the last minute */

	struct finding findings[MAX_FINDINGS_PER_CHECK]; /* of the check under way */
	uint32_t found, omitted;
	struct arena texts; /* of the findings */
};

#define FIND(doctor, ...) doctor_add(doctor, (struct finding){.severity = __VA_ARGS__})
void doctor_add(struct doctor *doctor, struct finding finding);

/* These last until the end of the statement. QUOTED makes one word for the shell. */
#define SAY(...) (sentence_format(__VA_ARGS__).text)
#define QUOTED(word) (sentence_quote(word).text)
#define ABOUT(status, format, ...) \
	SAY("%s: %s: " format, (status)->service->name, (status)->backend->name, ##__VA_ARGS__)
#define SHARDLB(doctor, arguments) SAY("%s " arguments, (doctor)->shardlb)

struct sentence {
	char text[2048];
};

struct sentence sentence_format(const char *format, ...) PRINTF(1);
struct sentence sentence_quote(const char *word);

static inline const struct link *link_of(const struct backend_status *status)
{
	return status->link.ifindex ? &status->link : NULL;
}

static inline enum forward forward_of(const struct backend_status *status)
{
	return backend_forward(status->service, status->backend);
}

/* Such as `shardlb backend set api w1`. */
struct sentence backend_command(const struct doctor *doctor, const char *verb,
				const struct backend_status *status);

/* The command that pipes `backend setup`, with these options, to the backend. */
struct sentence setup_command(const struct doctor *doctor, const struct backend_status *status,
			      const char *options);

/* Returns what to say if it has found nothing: an empty text where it does not apply. */
typedef struct sentence examination(struct doctor *doctor);

#define NOT_APPLICABLE ((struct sentence){""})

examination examine_kernel, examine_attachments, examine_offloads, examine_peers;
examination examine_routes, examine_neighbours, examine_mtu, examine_backends;
examination examine_forwarding, examine_ports;
examination examine_arrival, examine_replies, examine_drops, examine_proxies;
