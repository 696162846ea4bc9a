/* Keeps the program on the configured interfaces, and on no others. */
#include "base/log.h"
#include "daemon/daemon.h"
#include "model/schema.h"

static struct attachment *find_attachment(struct daemon *daemon, const char *name)
{
	for (uint32_t i = 0; i < daemon->attachment_count; i++)
		if (!strcmp(daemon->attachments[i].name, name))
			return &daemon->attachments[i];
	return NULL;
}

bool interfaces_include(const struct daemon *daemon, uint32_t ifindex)
{
	for (uint32_t i = 0; i < daemon->attachment_count; i++)
		if (ifindex && daemon->attachments[i].ifindex == ifindex)
			return true;
	return false;
}

static int attach(struct daemon *daemon, struct attachment *attachment, enum xdp_mode wish,
		  struct report *report)
{
	int error = dataplane_attach(daemon->dataplane, attachment->name, &wish, report);

	if (error)
		return error;
	attachment->ifindex = if_nametoindex(attachment->name);
	attachment->mode = wish;
	attachment->steers = false;
	log_line("%s: attached in %s mode", attachment->name, xdp_mode_names[wish]);
	return 0;
}

static bool checks_via_vip(const struct model *model)
{
	for_each(service, model->services)
		if (service->check.via == VIA_VIP && service_check(service).type != CHECK_NONE &&
		    service->modes & ~TRANSLATING_MODES)
			return true;
	return false;
}

static int steer_checks(struct daemon *daemon, const struct model *model, struct report *report)
{
	for (uint32_t i = 0; i < daemon->attachment_count; i++) {
		struct attachment *attachment = &daemon->attachments[i];

		if (attachment->steers || !attachment->ifindex || !checks_via_vip(model))
			continue;
		if (dataplane_steer_checks(daemon->dataplane, attachment->name, report))
			return -EIO;
		attachment->steers = true;
	}
	return 0;
}

static void add_mac(uint64_t *macs, uint32_t *count, const struct link *link)
{
	uint64_t mac = 0;

	if (link)
		memcpy(&mac, link->mac, ETH_ALEN);
	for (uint32_t i = 0; i < *count; i++)
		mac = macs[i] == mac ? 0 : mac;
	if (mac && *count < MAX_MACS)
		macs[(*count)++] = mac;
}

/* The interfaces' own come first. A bridge above one, or VRRP's macvlan on it, has another. */
static void publish_macs(struct daemon *daemon)
{
	const link_list *links = network_links(daemon->network);
	uint64_t macs[MAX_MACS];
	uint32_t count = 0;

	for_each(link, *links)
		if (interfaces_include(daemon, link->ifindex))
			add_mac(macs, &count, link);
	for_each(link, *links) {
		if (interfaces_include(daemon, link->ifindex))
			add_mac(macs, &count, network_link(daemon->network, link->master));
		if (interfaces_include(daemon, link->parent))
			add_mac(macs, &count, link);
	}
	dataplane_set_macs(daemon->dataplane, macs, count);
}

/* A tagged reply is held to the smallest MTU of the VLAN devices on its interface. */
static void publish_links(struct daemon *daemon)
{
	const link_list *links = network_links(daemon->network);
	struct link_entry entries[MAX_INTERFACES];
	uint32_t count = 0;

	for_each(link, *links) {
		if (!interfaces_include(daemon, link->ifindex))
			continue;

		uint16_t mtu = MIN(link->mtu, UINT16_MAX);
		struct link_entry *entry = &entries[count++];

		*entry = (struct link_entry){link->ifindex, {0}, {mtu, mtu}};
		memcpy(entry->mac, link->mac, ETH_ALEN);
		for_each(vlan, *links)
			if (vlan->vlan_protocol && vlan->parent == link->ifindex)
				entry->mtus[1] = MIN(entry->mtus[1], vlan->mtu);
	}
	dataplane_set_links(daemon->dataplane, entries, count);
}

int interfaces_attach(struct daemon *daemon, const struct model *model, struct report *report)
{
	struct attachment next[MAX_INTERFACES] = {0};
	uint32_t count = 0;
	bool same = model->interfaces.count == daemon->attachment_count;

	for_each(interface, model->interfaces) {
		const struct attachment *old = find_attachment(daemon, interface->name);
		struct attachment *attachment = &next[count++];

		if (old && (model->xdp_mode == XDP_AUTO || model->xdp_mode == old->mode)) {
			*attachment = *old;
			continue;
		}
		same = false;
		snprintf(attachment->name, sizeof(attachment->name), "%s", interface->name);
		/* The last daemon would have waited for it, and the others need current health. */
		if (!daemon->placement && dataplane_generation(daemon->dataplane) &&
		    !if_nametoindex(attachment->name)) {
			log_warning("%s is gone", attachment->name);
			attachment->mode = model->xdp_mode;
			continue;
		}
		if (attach(daemon, attachment, model->xdp_mode, report)) {
			/* Never those of a daemon before this one: they still forward. */
			if (daemon->placement)
				dataplane_detach(daemon->dataplane, daemon_model(daemon), report);
			return -EINVAL;
		}
	}
	memcpy(daemon->attachments, next, sizeof(next));
	daemon->attachment_count = count;
	publish_macs(daemon);
	publish_links(daemon);
	return steer_checks(daemon, model, report)
		       ?: same ? 0
			       : dataplane_detach(daemon->dataplane, model, report);
}

static void mend(struct daemon *daemon, struct attachment *attachment, struct report *report)
{
	uint32_t ifindex = if_nametoindex(attachment->name);
	bool same = ifindex == attachment->ifindex;

	if (same &&
	    (!ifindex || dataplane_is_attached(daemon->dataplane, ifindex, &attachment->program))) {
		if (!ifindex || !attachment->steers || dataplane_steers_checks(ifindex))
			return;
		log_warning("%s has lost its filter for checks", attachment->name);
		attachment->steers = false;
	} else {
		attachment->ifindex = 0;
		if (same || !ifindex)
			log_warning("%s %s", attachment->name,
				    ifindex ? "has lost its program" : "is gone");
		if (!ifindex || attach(daemon, attachment, daemon_model(daemon)->xdp_mode, report))
			return;
	}
	steer_checks(daemon, daemon_model(daemon), report);
}

void interfaces_update(struct daemon *daemon)
{
	REPORT(report);

	for (uint32_t i = 0; i < daemon->attachment_count; i++)
		mend(daemon, &daemon->attachments[i], &report);
	report_print(&report, "warning: ", stderr);
	publish_macs(daemon);
	publish_links(daemon);
}
