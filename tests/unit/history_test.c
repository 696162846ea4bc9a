/* The history of traffic over days, on a clock and samples that the test supplies. */
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "daemon/activity.h"

static uint64_t clock_now, unread;

/* One packet for each millisecond, so that a sum shows what span it really covers. */
static int read_steady(const struct release *release UNUSED, bool advance, struct usages *usages)
{
	struct usage usage = {"api", "north", UNSET, {.packets = unread}};

	usages->tenants = (usage_list){arena_copy(&usages->arena, &usage, 1, sizeof(usage)), 1};
	unread = advance ? 0 : unread;
	return 0;
}

#define now_milliseconds() clock_now
#define release_read_recent read_steady
#define get_nprocs_conf() 2
#include "daemon/activity.c" /* NOLINT(bugprone-suspicious-include) */

#include "support.h"

#define HOUR 3600000ULL

static void check_look_back(const struct daemon *daemon, uint64_t asked, uint64_t age)
{
	ACTIVITY(activity);

	assert_int_equal(activity_since(daemon, asked, &activity), 0);
	assert_in_range(activity.milliseconds, MIN(asked, age),
			asked + MAX(asked / 3, PERIOD_MILLISECONDS));
	assert_int_equal(activity.usages.tenants.count, 1);
	assert_int_equal(activity.usages.tenants.at->totals.packets, activity.milliseconds);
}

TEST(a_look_back_of_up_to_a_day_counts_each_packet_once_and_is_at_most_a_third_too_long)
{
	static struct daemon daemon;

	clock_now = 1;
	history_record(&daemon);
	for (uint64_t seconds = 1; seconds <= 60 * HOUR / 1000; seconds++) {
		clock_now += 1000;
		unread += 1000;
		history_record(&daemon);
		assert_true(daemon.history->count < ARRAY_SIZE(daemon.history->samples));
		for (uint64_t asked = 24 * HOUR; seconds % 997 == 0 && asked > 500; asked /= 2)
			check_look_back(&daemon, asked, seconds * 1000);
	}
	history_free(daemon.history);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_look_back_of_up_to_a_day_counts_each_packet_once_and_is_at_most_a_third_too_long),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
