/*
 * The hash table of named tenants' prefixes and tags. The data path halves the list of prefix
 * lengths, and turns to the longer half only after a hit. So each prefix leaves a marker at the
 * shorter lengths that the search tries on the way to it.
 */
#include "dataplane/internal.h"

/* Of PAGE_CLAIMS. A full page would be nine standard deviations from this mean. */
enum { CLAIMS_PER_PAGE = 56 };

struct walk {
	const struct release *release;
	union page *pages; /* NULL: only count */
	uint32_t page_count;
	size_t entries;
};

void claims_lengths(const struct model *model, struct lengths lengths[2])
{
	bool used[2][129] = {0};

	for_each(claim, model->claims) {
		const struct label *label = &claim->source->label;

		if (!label_is_tag(label))
			used[label_is_ipv6(label)][prefix_length(label)] = true;
	}
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		lengths[ipv6].count = 0;
		for (int length = 0; length <= 128; length++)
			if (used[ipv6][length])
				lengths[ipv6].values[lengths[ipv6].count++] = length;
	}
}

static uint32_t claim_id(const struct release *release, const struct claim *claim)
{
	return claim ? release->tenants.ids[claim->tenant - release->placement->model->tenants.at]
		     : 0;
}

static void add_entry(struct walk *walk, const struct label *label, uint32_t id)
{
	const struct release *release = walk->release;

	walk->entries++;
	if (!walk->pages)
		return;

	uint64_t hash = mix(label_sum(&release->dataplane->state->tag_key, label));
	union page *page = &walk->pages[scale(hash, walk->page_count)];
	uint32_t tenant = id ? TENANT_NAMED | id : 0;

	for (uint32_t i = 0; i < PAGE_CLAIMS; i++) {
		struct claim_entry *entry = &page->claims[(hash + i) % PAGE_CLAIMS];

		if (!entry->label.kind) {
			*entry = (struct claim_entry){.label = *label, .tenant = tenant};
			return;
		}
	}
}

/* Claims come in order, so `last`, the latest entry of each length, is enough to skip repeats. */
static void add_prefix(struct walk *walk, const struct claim *claim, const struct lengths *lengths,
		       struct label *last)
{
	const struct label *prefix = &claim->source->label;

	for (uint32_t low = 0, high = lengths->count; low < high;) {
		uint32_t middle = (low + high) / 2, length = lengths->values[middle];

		if (length > prefix_length(prefix)) {
			high = middle;
			continue;
		}

		struct label cut = prefix_cut(prefix, length);
		const struct claim *best = claim;

		while (best && prefix_length(&best->source->label) > length)
			best = best->parent;
		if (!label_equal(&cut, &last[length]))
			add_entry(walk, &cut, claim_id(walk->release, best));
		last[length] = cut;
		low = middle + 1;
	}
}

static void add_limits(struct walk *walk, const struct service *service, uint32_t service_id)
{
	for_each(limit, service->limits) {
		struct label label = limit->label;

		label.kind = limited_kind(label.kind, service_id);
		if (limit->label.kind)
			add_entry(walk, &label, limit_id(walk->release, service, limit));
	}
}

static void walk_claims(struct walk *walk)
{
	const struct model *model = walk->release->placement->model;
	struct lengths lengths[2];
	struct label last[129] = {0};

	claims_lengths(model, lengths);
	for (uint32_t i = 0; i < model->services.count; i++)
		add_limits(walk, &model->services.at[i], walk->release->services.ids[i]);
	for_each(claim, model->claims) {
		const struct label *label = &claim->source->label;

		if (label_is_tag(label))
			add_entry(walk, label, claim_id(walk->release, claim));
		else
			add_prefix(walk, claim, &lengths[label_is_ipv6(label)], last);
	}
}

size_t claims_bytes(const struct release *release)
{
	struct walk walk = {.release = release};

	walk_claims(&walk);
	return howmany(walk.entries, CLAIMS_PER_PAGE) * PAGE_BYTES;
}

void claims_fill(const struct release *release, const void *source UNUSED, void *pages,
		 uint32_t count)
{
	walk_claims(&(struct walk){release, pages, count, 0});
}
