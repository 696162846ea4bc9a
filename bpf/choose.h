/* Chooses the backend of a new flow inside its tenant's reach, by rendezvous hashing. */
#pragma once
#include "count.h"

/* A rank is a cost above a member's number, so the least rank wins and ties go by seat. */
enum { MEMBER_BITS = 12 };
#define NO_RANK (~0ULL >> 1)

/* One flow's view of a service's members. */
struct ballot {
	__u64 seed;
	__u32 bucket;
	__u32 root, first_member;
	__u32 wanted; /* the state bit that a member's backend must have */
};

INLINE const struct member_entry *ballot_member(const struct ballot *ballot, __u32 number)
{
	return ANCHOR(&root_at(ballot->root)
			       ->members[within(ballot->first_member + number, MAX_BACKENDS)]);
}

INLINE __u32 ballot_winner(const struct ballot *ballot, __u64 rank)
{
	return rank == NO_RANK ? 0 : ballot_member(ballot, rank % (1 << MEMBER_BITS))->backend;
}

INLINE __u32 member_is(const struct member_entry *member, __u32 wanted)
{
	return READ_ONCE(state.backends[member->backend].state) & wanted;
}

/* The best of `count` members, whatever their weights: those listed in `page`, or else a run. */
INLINE __u32 best_by_lot(const struct ballot *ballot, const union page *page, __u32 first,
			 __u32 count, const __u32 limit)
{
	const struct member_entry *members = ANCHOR(&root_at(ballot->root)->members[0]);
	__u64 best = NO_RANK;

#pragma nounroll
	for (__u32 i = 0; i < limit && below(i, count); i++) {
		__u64 number = page ? page->cells[within(first + i, PAGE_CELLS)] : first + i;
		const struct member_entry *member =
			&members[within(ballot->first_member + number, MAX_BACKENDS)];
		__u64 lot = draw(ballot->seed, member->seat_low, member->seat_high);

		if (likely(member_is(member, ballot->wanted)))
			best = least(best, lot << MEMBER_BITS | number);
	}
	return ballot_winner(ballot, best);
}

/* Weights have acted in the ranking that made the list, and would count twice here. */
GLOBAL int choose_listed(const struct ballot *ballot, const union page *page, __u32 first,
			 __u32 count)
{
	return ballot && page ? (int)best_by_lot(ballot, page, first, count, MAX_LISTED) : 0;
}

struct scan {
	const struct ballot *ballot;
	__u64 best;
	__u32 first, backend;
};

static long scan_step(__u32 step, struct scan *scan)
{
	const struct member_entry *member = ballot_member(scan->ballot, scan->first + step);

	if (!member_is(member, scan->ballot->wanted))
		return 0;

	__u64 cost = draw_cost(draw(scan->ballot->seed, member->seat_low, member->seat_high),
			       member->weight);

	if (cost < scan->best) {
		scan->best = cost;
		scan->backend = member->backend;
	}
	return 0;
}

/* The best of a whole group, by weight. All three ways give the same answer. */
GLOBAL int choose_whole(const struct ballot *ballot, const struct group_entry *group)
{
	if (!ballot || !group)
		return 0;
	if (group->uniform && group->count <= SMALL_GROUP)
		return (int)best_by_lot(ballot, NULL, group->first, group->count, SMALL_GROUP);

	__u32 cell = ballot->bucket * CACHED_RANKS;
	const union page *page = extent_page(&group->ranks, cell / PAGE_CELLS);

	for (int i = 0; page && i < CACHED_RANKS; i++) {
		const struct member_entry *member =
			ballot_member(ballot, page->cells[within(cell + i, PAGE_CELLS)]);

		if (member_is(member, ballot->wanted))
			return member->backend;
	}

	struct scan scan = {ballot, ~0ULL, group->first, 0};

	bpf_loop(group->count, scan_step, &scan, 0);
	return (int)scan.backend;
}

INLINE __u32 choose_in(const struct ballot *ballot, const union page *page, __u32 first, __u32 size,
		       const struct group_entry *group)
{
	return size == TIER_WHOLE ? choose_whole(ballot, group)
				  : choose_listed(ballot, page, first, size);
}

INLINE __u32 listed(__u32 size)
{
	return size == TIER_WHOLE ? 0 : size;
}

/* The tiers after a shard with no usable member. `first` is the cell of the shard's first. */
INLINE __u32 choose_beyond(struct ballot *ballot, const union page *page, __u32 first,
			   const struct shape_entry *shape)
{
	__u32 spill = first + listed(shape->sizes[TIER_SHARD]);
	__u32 backups = spill + listed(shape->sizes[TIER_SPILL]);
	enum event_counter event = EVENT_SPILL;
	__u32 backend = choose_in(ballot, page, spill, shape->sizes[TIER_SPILL], &shape->primaries);

	if (!backend) {
		event = EVENT_BACKUP;
		backend = choose_in(ballot, page, backups, shape->sizes[TIER_BACKUPS],
				    &shape->backups);
	}
	if (!backend) {
		event = EVENT_LAST_RESORT;
		ballot->wanted = BACKEND_LAST_RESORT;
		backend =
			choose_in(ballot, page, first, shape->sizes[TIER_SHARD], &shape->primaries);
	}
	if (backend)
		count_event(event);
	return backend;
}

/* The backend for a new flow of the packet's tenant, or 0 if its reach is exhausted. */
INLINE __u32 choose(const struct packet *packet, const struct root *root,
		    const struct service_entry *service)
{
	const struct rows *rows =
		packet->tenant & TENANT_NAMED ? &service->named : &service->anonymous;
	__u32 cell = (packet->tenant & (TENANT_NAMED - 1)) << rows->shift;
	const union page *page = extent_page(&rows->extent, cell / PAGE_CELLS);

	if (!page)
		return 0;

	/* Shapes count from 1, so the zeroed row of a removed tenant reaches nothing. */
	__u32 number = page->cells[within(cell, PAGE_CELLS)];

	if (!number)
		return 0;

	const struct shape_entry *shape =
		ANCHOR(&root->shapes[within(service->first_shape + number - 1, MAX_SHAPES)]);
	__u32 bucket =
		flow_bucket(ANCHOR(&root->choice_key), &packet->source, &packet->destination);
	struct ballot ballot = {bucket_seed(bucket), bucket, packet->root, service->first_member,
				BACKEND_USABLE};
	__u32 backend =
		choose_in(&ballot, page, cell + 1, shape->sizes[TIER_SHARD], &shape->primaries);

	return likely(backend) ? backend : choose_beyond(&ballot, page, cell + 1, shape);
}
