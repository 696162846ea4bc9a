/* The values of options that several commands read. */
#include "base/quantity.h"
#include "cli/cli.h"

int option_count(struct invocation *invocation, const char *name, uint32_t limit, uint32_t *value)
{
	const char *text = request_text(invocation->request, name);
	uint64_t count = 0;

	if (!text)
		return 0;

	const char *problem = count_parse(text, &count);

	if (problem || !count)
		return misuse(invocation->report, "--%s \"%s\" %s", name, text,
			      problem ?: "must be at least 1");
	if (count > limit)
		return refuse(invocation->report, "--%s %s is above the limit of %u", name, text,
			      limit);
	*value = count;
	return 0;
}

int option_senders(struct invocation *invocation, prefix_list *prefixes)
{
	json_t *texts = request_option(invocation->request, "senders"), *text;
	size_t i;

	prefixes->at = zeroed(json_array_size(texts), sizeof(*prefixes->at));
	if (!prefixes->at)
		return out_of_memory(invocation->report);
	json_array_foreach(texts, i, text) {
		const char *problem =
			prefix_parse(json_string_value(text), &prefixes->at[prefixes->count++]);

		if (problem)
			return misuse(invocation->report, "--from \"%s\" %s",
				      json_string_value(text), problem);
	}
	return 0;
}
