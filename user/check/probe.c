#include "check/probe.h"

#include <netinet/in.h>
#include <openssl/ssl.h>

#include "base/digest.h"
#include "check/tls.h"
#include "model/payload.h"

/* How long, in milliseconds, a verdict may wait to learn its cause. */
enum { MAX_HOLD = 100 };

static bool is_http(const struct check *check)
{
	return check->type == CHECK_HTTP || check->type == CHECK_HTTPS;
}

/* The checked address and port, as a URL has them. */
static struct label_string authority(const struct probe *probe, uint32_t implied_port)
{
	const struct label *address = probe->vip.kind ? &probe->vip : &probe->address;
	struct label_string out;
	int length = snprintf(out.text, sizeof(out.text),
			      label_is_ipv6(address) ? "[%.45s]" : "%.45s", label_text(address));

	if (probe->check.port != implied_port)
		snprintf(out.text + length, sizeof(out.text) - length, ":%u", probe->check.port);
	return out;
}

static void write_reason(struct probe *probe)
{
	static const char *const names[] = {"TCP", "HTTP", "HTTPS", "UDP"};
	const char *name = names[probe->check.type];

	if (probe->vip.kind)
		snprintf(
			probe->reason, sizeof(probe->reason), "%s %s: %s%s", name,
			authority(probe, 0).text, probe->finding,
			probe->answers_directly
				? "; it answers on its own address but not through the VIP: it lacks the VIP or the tunnel, or does not listen on it"
				: "");
	else
		snprintf(probe->reason, sizeof(probe->reason), "%s port %u: %s%s", name,
			 probe->check.port, probe->finding,
			 probe->check.via == VIA_VIP
				 ? " (checked by address: the service has no VIP of this family)"
				 : "");
}

/* Every try that says something about the backend ends here. */
static void conclude(struct probe *probe, bool passed)
{
	bool changed = verdict_update(&probe->verdict, &probe->check, passed);

	probe->passes += passed;
	probe->failures += !passed;
	probe->held = false;
	if (!probe->verdict.streak || probe->verdict.health == HEALTH_UNKNOWN)
		write_reason(probe);
	schedule_next(&probe->schedule);
	if (changed)
		probe->owner.changed(probe->owner.context);
}

static void postpone(struct probe *probe, const char *trouble)
{
	snprintf(probe->reason, sizeof(probe->reason), "cannot check: %s", trouble);
	schedule_next(&probe->schedule);
}

static struct request plain_request(struct probe *probe, const struct payload *payload)
{
	return (struct request){
		.address = &probe->address,
		.port = probe->check.port,
		.protocol = probe->check.type == CHECK_UDP ? IPPROTO_UDP : IPPROTO_TCP,
		.timeout = probe->check.timeout,
		.bytes = payload->bytes,
		.size = payload->size,
		.context = probe,
	};
}

static bool hear_anything(void *context UNUSED, const char *bytes UNUSED, size_t size UNUSED,
			  bool last UNUSED)
{
	return true;
}

static void on_direct_ended(void *context, enum ending ending, const char *finding UNUSED)
{
	struct probe *probe = context;

	probe->answers_directly = ending == ENDED_WELL;
	if (probe->held)
		conclude(probe, false);
	else if (probe->verdict.health != HEALTH_UP)
		write_reason(probe);
}

/* Any sign of life will do: a connection, or a datagram. */
static void ask_directly(struct probe *probe)
{
	bool udp = probe->check.type == CHECK_UDP;
	struct payload payload;

	payload_parse(udp ? probe->check.send : NULL, &payload);

	struct request request = plain_request(probe, &payload);

	request.hear = udp ? hear_anything : NULL;
	request.ended = on_direct_ended;
	exchange_start(&probe->direct, &request);
}

static void forget_silence(struct probe *probe)
{
	exchange_cancel(&probe->direct);
	probe->vip_silent = probe->answers_directly = probe->held = false;
}

/* The direct try runs beside the next ones, so only a verdict on the first silence has to wait. */
static void on_vip_silent(struct probe *probe)
{
	struct verdict next = probe->verdict;

	probe->held = !probe->vip_silent && verdict_update(&next, &probe->check, false);
	probe->vip_silent = true;
	if (probe->direct.stage == STAGE_IDLE)
		ask_directly(probe);
	if (probe->held)
		timer_start(probe->schedule.timer, MAX_HOLD);
	else
		conclude(probe, false);
}

static void on_ended(void *context, enum ending ending, const char *finding)
{
	struct probe *probe = context;
	CLEANUP(free) struct answer *answer = TAKE(probe->answer);

	if (ending == ENDED_LOCALLY) {
		postpone(probe, finding);
		return;
	}
	if (ending == ENDED_WELL)
		finding = answer ? answer_finding(answer) : "connected";
	snprintf(probe->finding, sizeof(probe->finding), "%s", finding);
	if (ending == ENDED_UNREACHED && probe->vip.kind) {
		on_vip_silent(probe);
		return;
	}
	forget_silence(probe);
	conclude(probe, ending == ENDED_WELL && (!answer || answer_passed(answer)));
}

static bool on_heard(void *context, const char *bytes, size_t size, bool last)
{
	return answer_add(((struct probe *)context)->answer, bytes, size, last);
}

static void on_steer(void *context, uint8_t protocol, uint16_t local_port, bool on)
{
	const struct probe_owner *owner = &((struct probe *)context)->owner;

	owner->steer(owner->context, protocol, local_port, on);
}

/* Writes the request into `*text`, which the caller frees. False if memory ran out. */
static bool speak_http(const struct probe *probe, struct request *request, char **text)
{
	const struct check *check = &probe->check;
	bool secure = check->type == CHECK_HTTPS;
	struct label_string address = authority(probe, secure ? 443 : 80);
	const char *host = check->host ?: address.text;
	int size = asprintf(text,
			    "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: shardlb\r\n"
			    "Accept: */*\r\nConnection: close\r\n\r\n",
			    check->path ?: "/", host);

	if (size < 0) {
		*text = NULL;
		return false;
	}
	request->bytes = *text;
	request->size = size;
	request->tls = secure ? tls_session(probe->tls, check->sni ?: host) : NULL;
	return !secure || request->tls;
}

/* It keeps what it has while another model is the one last prepared, as after a dry run. */
static void renew_trust(struct probe *probe)
{
	SSL_CTX *latest = probe->check.type == CHECK_HTTPS ? tls_hold(&probe->check) : NULL;

	if (!latest)
		return;
	SSL_CTX_free(probe->tls);
	probe->tls = latest;
}

static void start_try(struct probe *probe)
{
	const struct check *check = &probe->check;
	bool listens = check->type != CHECK_TCP || check->expect;
	CLEANUP(free) struct answer *answer = listens ? answer_new(check) : NULL;
	CLEANUP(free) char *text = NULL;
	struct payload payload;

	renew_trust(probe);
	payload_parse(check->send, &payload);

	struct request request = plain_request(probe, &payload);

	if ((listens && !answer) || (is_http(check) && !speak_http(probe, &request, &text))) {
		postpone(probe, "out of memory");
		return;
	}
	request.steer = probe->vip.kind ? on_steer : NULL;
	request.hear = listens ? on_heard : NULL;
	request.ended = on_ended;
	probe->answer = TAKE(answer);
	exchange_start(&probe->try, &request);
}

static void on_due(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	struct probe *probe = data;

	if (probe->held)
		conclude(probe, false);
	else
		start_try(probe);
}

struct probe *probe_new(struct event_base *base, const struct label *address, enum health health,
			struct probe_owner owner)
{
	struct probe *probe = malloc(sizeof(*probe));

	if (!probe)
		return NULL;
	*probe = (struct probe){
		.verdict.health = health,
		.address = *address,
		.owner = owner,
		.schedule.timer = evtimer_new(base, on_due, probe),
	};
	snprintf(probe->reason, sizeof(probe->reason), "%s",
		 health == HEALTH_UNKNOWN ? "not checked yet" : "as before the daemon started");
	if (probe->schedule.timer && exchange_init(&probe->try, base) &&
	    exchange_init(&probe->direct, base))
		return probe;
	probe_free(probe);
	return NULL;
}

void probe_free(struct probe *probe)
{
	if (!probe)
		return;
	exchange_clear(&probe->try);
	exchange_clear(&probe->direct);
	if (probe->schedule.timer)
		event_free(probe->schedule.timer);
	SSL_CTX_free(probe->tls);
	free(probe->answer);
	free(probe);
}

/* The timeout, rise and fall are left out: they simply apply from the next try on. */
static uint64_t check_digest(const struct check *check, const struct label *vip)
{
	const uint32_t numbers[] = {check->type, check->via, check->port, check->interval,
				    check->verify};
	const char *const texts[] = {check->path,   check->host, check->send,
				     check->expect, check->sni,	 check->ca_file};
	struct digest digest;

	digest_begin(&digest, "check");
	digest_bytes(&digest, numbers, sizeof(numbers));
	digest_bytes(&digest, vip, sizeof(*vip));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		digest_text(&digest, texts[i]);
	for_each(range, check->status)
		digest_bytes(&digest, range, sizeof(*range));
	return digest_end(&digest);
}

bool probe_configure(struct probe *probe, const struct check *check, const struct label *vip,
		     uint32_t delay)
{
	uint64_t before = probe->digest;

	probe->check = *check;
	probe->vip = vip ? endpoint_address(vip) : (struct label){0};
	probe->digest = check_digest(check, &probe->vip);
	renew_trust(probe);
	if (probe->digest == before)
		return false;
	exchange_cancel(&probe->try);
	free(TAKE(probe->answer));
	forget_silence(probe);
	event_del(probe->schedule.timer);
	probe->verdict.streak = 0;
	if (check->type == CHECK_NONE) {
		probe->verdict.health = HEALTH_UP;
		snprintf(probe->reason, sizeof(probe->reason), "checks are off");
		return false;
	}
	schedule_start(&probe->schedule, check->interval, delay);
	return true;
}

int checks_prepare(const struct model *model, struct report *report)
{
	return tls_prepare(model, report);
}
