/* The parts of the state that change in place, without a new table set. */
#include <arpa/inet.h>

#include "dataplane/internal.h"

enum { EXHAUSTION_SHOWN = 60000 };

void dataplane_set_next_hop(struct dataplane *dataplane, uint16_t id, const struct next_hop *hop)
{
	struct backend_entry *entry = &backend_entries(dataplane)[id];
	const struct label *source = &hop->source;
	bool ipv6 = label_is_ipv6(&hop->address);
	uint32_t max_length = MIN(hop->mtu, UINT16_MAX) - forward_overhead(hop->forward, ipv6);
	uint64_t first_word;

	if (!hop->ifindex) {
		STORE(entry->max_length, 0);
		return;
	}
	memcpy(entry->address, hop->address.words, sizeof(entry->address));
	if (hop->forward == FORWARD_SNAT)
		STORE(entry->source_id, source_id(dataplane, source, entry->source_id));
	else
		memcpy(entry->source, source->words, sizeof(entry->source));
	memcpy(entry->hop.vlans, hop->vlans, sizeof(entry->hop.vlans));
	entry->source_spread = htons((1U << source_host_bits(source)) - 1);
	entry->port = htons(hop->port);
	entry->ipv6 = ipv6;
	/* The destination's MAC changes in one write, and the mode after all that it needs. */
	memcpy(&first_word, hop->macs, sizeof(first_word));
	memcpy(&entry->hop.macs[2], hop->macs + sizeof(first_word), sizeof(entry->hop.macs[2]));
	STORE(*(uint64_t *)entry->hop.macs, first_word);
	STORE(entry->forward, hop->forward);
	STORE(entry->hop.ifindex, hop->ifindex);
	STORE(entry->max_length, max_length);
}

void dataplane_set_state(struct dataplane *dataplane, uint16_t id, uint32_t state)
{
	struct backend_entry *entry = &backend_entries(dataplane)[id];

	if (entry->state != state)
		STORE(entry->state, state);
}

uint32_t dataplane_state(const struct dataplane *dataplane, uint16_t id)
{
	return LOAD(backend_entries(dataplane)[id].state);
}

void dataplane_set_held(struct dataplane *dataplane, const struct label *listen, bool held)
{
	struct label label = vip_label(listen);
	struct listener_entry *entry = listener_slot(
		dataplane->state,
		dataplane->committing ? idle_tables(dataplane) : live_tables(dataplane), &label);

	if (entry && entry->service)
		STORE(entry->vip, (entry->vip & ~VIP_HELD) | (held ? VIP_HELD : 0));
}

void dataplane_set_macs(struct dataplane *dataplane, const uint64_t *macs, uint32_t count)
{
	for (uint32_t i = 0; i < MAX_MACS; i++)
		STORE(dataplane->state->macs[i], i < count ? macs[i] : 0);
}

/* An entry keeps its place, so that no reply misses it on the way. */
void dataplane_set_links(struct dataplane *dataplane, const struct link_entry *links,
			 uint32_t count)
{
	struct link_entry *entries = dataplane->state->links, *end = entries + MAX_INTERFACES;
	uint32_t placed = 0;

	for (struct link_entry *entry = entries; entry < end; entry++) {
		uint32_t i = 0;

		while (i < count && links[i].ifindex != entry->ifindex)
			i++;
		placed |= 1U << i;
		*entry = i < count ? links[i] : (struct link_entry){0};
	}
	for (uint32_t i = 0; i < count; i++) {
		while (entries < end && entries->ifindex)
			entries++;
		if (entries < end && !(placed & 1U << i))
			*entries = links[i];
	}
}

void dataplane_set_ports(struct dataplane *dataplane, struct port_range range)
{
	dataplane->state->port_range = range;
}

bool dataplane_lacks_ports(const struct dataplane *dataplane, uint16_t id)
{
	uint32_t tick = LOAD(dataplane->state->backend_ports[id].exhausted);

	return tick && tick + milliseconds_to_ticks(EXHAUSTION_SHOWN) >= ticks_now();
}

void dataplane_set_allowance(struct dataplane *dataplane, uint16_t id, struct allowance allowance)
{
	struct load *load = &dataplane->state->loads[id];
	uint32_t interval = allowance.connections_per_second
				    ? 1000000000 / allowance.connections_per_second
				    : 0;

	if (interval != load->interval)
		STORE(load->due, 0);
	load->interval = interval;
	STORE(load->max_active, allowance.max_active);
	STORE(load->percent, allowance.percent);
}

struct allowance dataplane_allowance(const struct dataplane *dataplane, uint16_t id)
{
	const struct load *load = &dataplane->state->loads[id];

	return (struct allowance){0, LOAD(load->max_active), LOAD(load->percent)};
}

void dataplane_set_active(struct dataplane *dataplane, uint16_t id, uint32_t flows)
{
	STORE(dataplane->state->loads[id].active, flows);
}
