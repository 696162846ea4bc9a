/* Checks one backend again and again, and turns the results into a verdict. */
#pragma once
#include "check/answer.h"
#include "check/exchange.h"
#include "check/schedule.h"

enum health { HEALTH_UNKNOWN, HEALTH_UP, HEALTH_DOWN };

extern const char *const health_names[];

struct verdict {
	enum health health;
	uint32_t streak; /* results in a row that speak against it */
};

/* The first pass is enough for a backend of unknown health. True if the health changed. */
bool verdict_update(struct verdict *verdict, const struct check *check, bool passed);

struct probe_owner {
	void (*changed)(void *context); /* the health; runs from the event loop */
	/* While on, what this port sends to the backend must go to the VIP. In host byte order. */
	void (*steer)(void *context, uint8_t protocol, uint16_t local_port, bool on);
	void *context;
};

struct probe {
	struct verdict verdict;
	char reason[320]; /* of the latest result that agreed with the verdict */
	uint64_t passes, failures;

	struct label address, vip; /* the VIP's kind is 0 in a check by address */
	struct probe_owner owner;
	struct check check;
	uint64_t digest; /* of the settings whose change restarts it */
	SSL_CTX *tls;
	struct schedule schedule;
	struct exchange try;
	struct answer *answer;	     /* to the try under way */
	char finding[FINDING_BYTES]; /* that the reason gives */

	/* While the VIP is silent, a second try asks the backend's own address. */
	struct exchange direct;
	bool vip_silent, answers_directly;
	bool held; /* a failure waits for that try, so that the verdict comes with its cause */
};

/* Idle until it is configured. */
struct probe *probe_new(struct event_base *base, const struct label *address, enum health health,
			struct probe_owner owner);
void probe_free(struct probe *probe);

/*
 * True if the check differs from the running one, and so starts anew after `delay` milliseconds.
 * The check's strings and lists are borrowed until the next call. `vip` is NULL to check by
 * address.
 */
bool probe_configure(struct probe *probe, const struct check *check, const struct label *vip,
		     uint32_t delay);

/* Does all that can fail about a model's checks. Running probes pick up new certificates. */
int checks_prepare(const struct model *model, struct report *report);
