/* Examines what the counters say. */
#include <inttypes.h>

#include "doctor/internal.h"
#include "model/resolve.h"

/* Less traffic than this proves nothing. */
enum { TELLING_FLOWS = 3, TELLING_PACKETS = 200 };

static bool translates(const struct backend_status *status)
{
	return forward_translates(forward_of(status));
}

void doctor_mark(const struct parts *parts, const struct snapshot *snapshot, json_t *marks)
{
	SURVEY(survey, parts->pool, snapshot, NULL);

	for (enum drop reason = DROP_NONE + 1; reason < DROP_COUNT; reason++)
		json_object_set_new(
			marks, drop_names[reason].name,
			json_integer((json_int_t)dataplane_drops(parts->dataplane, reason)));
	for_each(status, survey) {
		if (!translates(status))
			continue;

		struct counts counts = dataplane_backend_counts(parts->dataplane, status->id);

		json_object_set_new(marks, SAY("%u", status->id),
				    json_pack("{sI sI}", "flows", counts.totals.flows, "replies",
					      counts.replies.packets));
	}
}

static uint64_t recent_packets(const usage_list *usages, const struct service *service)
{
	uint64_t packets = 0;

	for_each(usage, *usages)
		packets += strcmp(usage->service, service->name) ? 0 : usage->totals.packets;
	return packets;
}

static bool has_ever_forwarded(const struct doctor *doctor, const struct service *service)
{
	for_each(backend, service->by_name)
		if (dataplane_backend_counts(doctor->dataplane,
					     status_of(doctor->survey, service, *backend)->id)
			    .totals.packets)
			return true;
	return false;
}

static void explain_silence(struct doctor *doctor, const struct service *service,
			    const struct label *vip, bool ever)
{
	struct route route;
	int error = netlink_route(doctor->netlink, vip, &route);

	if (!error && route.local)
		return;

	const struct link *link = links_find(&doctor->links, route.ifindex);
	struct sentence fault =
		sentence_format("%s: no packet has arrived%s, and this machine does not hold %s",
				service->name, ever ? " lately" : "", label_text(vip));
	enum severity severity = ever ? WARNING : PROBLEM;

	if (!error && link && !route.gateway.kind)
		FIND(doctor, severity, fault.text, "Unless another balancer has it now, take it",
		     SAY("ip address add %s dev %s", label_text(vip), QUOTED(link->name)));
	else if (!error && route.source.kind)
		FIND(doctor, severity, fault.text, "Unless it is just idle, route it here",
		     SAY("ip route replace %s via %s", label_text(vip), label_text(&route.source)),
		     "on the router");
	else
		FIND(doctor, severity, fault.text,
		     "Unless it is just idle, have the router send it to this machine");
}

struct sentence examine_arrival(struct doctor *doctor)
{
	const usage_list *tenants = &doctor->activity.usages.tenants;

	for_each(service, doctor->model->services) {
		bool ever = has_ever_forwarded(doctor, service);
		struct label last = {0};

		/* A list that is full has left the quiet services out. */
		if (recent_packets(tenants, service) || (ever && tenants->count == MAX_USAGES))
			continue;
		for_each(listen, service->listen) {
			struct label vip = endpoint_address(&listen->label);

			if (!label_equal(&vip, &last))
				explain_silence(doctor, service, &vip, ever);
			last = vip;
		}
	}
	return sentence_format("every service gets packets, or this machine holds its VIPs");
}

/* It has never replied, or not to the flows that it got since the marks. */
static bool is_mute(const struct doctor *doctor, const struct backend_status *status)
{
	const json_t *mark = json_object_get(doctor->marks, SAY("%u", status->id));
	struct counts now = dataplane_backend_counts(doctor->dataplane, status->id);
	json_int_t flows = integer_at(mark, "flows"), replies = integer_at(mark, "replies");

	return mark && (json_int_t)now.replies.packets == replies &&
	       ((flows && !replies) || (json_int_t)now.totals.flows - flows >= TELLING_FLOWS);
}

static void explain_mute(struct doctor *doctor, const struct backend_status *status)
{
	/* A UDP service may well have nothing to say. */
	enum severity severity =
		service_listens_on(status->service, IPPROTO_TCP) ? PROBLEM : WARNING;
	const struct route *route = &status->route;
	struct sentence fault = sentence_format("%s: %s gets packets, and no replies come back",
						status->service->name, status->backend->name);

	if (forward_of(status) == FORWARD_SNAT)
		FIND(doctor, severity, fault.text,
		     "Route the service's \"source\" to one of the balancer's \"interfaces\"");
	else if (route->gateway.kind || !route->source.kind)
		FIND(doctor, severity, fault.text,
		     "Have its network route its replies through the balancer, or use forward: snat");
	else
		FIND(doctor, severity, fault.text, "Route its replies through the balancer",
		     setup_command(doctor, status, SAY(" --from %s", label_text(&route->source)))
			     .text);
}

struct sentence examine_replies(struct doctor *doctor)
{
	bool any = false;

	for_each(status, *doctor->survey) {
		any |= translates(status);
		if (translates(status) && status->health == HEALTH_UP && is_mute(doctor, status))
			explain_mute(doctor, status);
	}
	return any ? sentence_format("the NAT backends that get packets send replies")
		   : NOT_APPLICABLE;
}

static void explain_exhausted(struct doctor *doctor, const char *fault)
{
	const char *remedy = "Bring its backends back; `top` shows whose packets are dropped";

	for_each(status, *doctor->survey) {
		if (status->backend->drain && status->health == HEALTH_UP) {
			FIND(doctor, PROBLEM, fault,
			     SAY("%s. If this drain is the cause, end it", remedy),
			     backend_command(doctor, "enable", status).text);
			return;
		}
	}
	FIND(doctor, PROBLEM, fault, remedy, SHARDLB(doctor, "top"));
}

static void explain_drops(struct doctor *doctor, enum drop reason, const char *fault)
{
	struct sentence trace = sentence_format("%s trace --verdict %s --for 5s", doctor->shardlb,
						drop_names[reason].name);

	switch (reason) {
	case DROP_SHARD_EXHAUSTED:
		explain_exhausted(doctor, fault);
		break;
	case DROP_NAT_UNTRACKED:
		FIND(doctor, WARNING, fault,
		     "If `status` shows a full flow table, raise max_flows, and reload",
		     SHARDLB(doctor, "reload"));
		break;
	case DROP_PORTS_EXHAUSTED:
		FIND(doctor, PROBLEM, fault,
		     "Set a wider \"source\" prefix or a shorter \"idle\", and reload",
		     SHARDLB(doctor, "reload"));
		break;
	case DROP_MERGED:
		FIND(doctor, PROBLEM, fault,
		     "Turn gro and lro off on each device below the interface, and tso and gso on the peer of a veth, with `ethtool -K`");
		break;
	case DROP_NO_NEXT_HOP:
	case DROP_NO_HEADROOM:
	case DROP_INTERNAL:
		FIND(doctor, PROBLEM, fault, "See which packets", trace.text);
		break;
	default:
		FIND(doctor, WARNING, fault, "If that is not meant, see whose they are",
		     trace.text);
	}
}

struct sentence examine_drops(struct doctor *doctor)
{
	for (enum drop reason = DROP_NONE + 1; reason < DROP_COUNT; reason++) {
		const json_t *mark = json_object_get(doctor->marks, drop_names[reason].name);
		uint64_t now = dataplane_drops(doctor->dataplane, reason),
			 before = json_integer_value(mark);

		if (mark && now > before)
			explain_drops(doctor, reason,
				      SAY("%s has just risen by %" PRIu64 ": %s",
					  drop_names[reason].name, now - before,
					  drop_names[reason].meaning));
	}
	return sentence_format("no counter is rising");
}

static void explain_proxy(struct doctor *doctor, const struct service *service,
			  const struct usage *usage, uint64_t whole)
{
	struct identity identity;
	REPORT(ignored);

	/* It may have got a name since. A tag already tells a proxy's clients apart. */
	if (identify(doctor->model, service, usage->name, &identity, &ignored) || identity.named ||
	    label_is_tag(&identity.label) ||
	    row_shape(service, placement_row(doctor->placement, service, &identity))
		    ->whole[TIER_SHARD])
		return;
	FIND(doctor, WARNING,
	     SAY("%s: the anonymous tenant %s sent %llu%% of the recent packets; if it is a proxy, all behind it share one shard",
		 service->name, usage->name, 100 * usage->totals.packets / whole),
	     "Have it tag its clients (identify.tag). Or name it, so that a class can give it a larger shard",
	     SAY("%s tenant add %s --prefix %s", doctor->shardlb,
		 QUOTED(SAY("proxy-%s", usage->name)), QUOTED(usage->name)));
}

struct sentence examine_proxies(struct doctor *doctor)
{
	const struct usages *usages = &doctor->activity.usages;

	for_each(service, doctor->model->services) {
		/* The list of tenants may be cut short, and that of backends lacks the drops. */
		uint64_t whole = MAX(recent_packets(&usages->tenants, service),
				     recent_packets(&usages->backends, service));

		for_each(usage, usages->tenants)
			if (whole >= TELLING_PACKETS && usage->totals.packets > whole / 2 &&
			    usage->slot != UNSET && !strcmp(usage->service, service->name))
				explain_proxy(doctor, service, usage, whole);
	}
	return sentence_format("no anonymous tenant sends most of a sharded service's packets");
}
