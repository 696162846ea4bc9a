/* Lists on standard input. */
#include "cli/cli.h"
#include "util/file.h"

int input_expand(struct invocation *invocation)
{
	json_t *words = json_object_get(invocation->request, "arguments");
	CLEANUP(free) char *text = NULL;
	size_t at = 1, size;

	while (at < json_array_size(words) &&
	       strcmp(request_argument(invocation->request, at), "-") != 0)
		at++;
	if (json_array_remove(words, at))
		return 0;
	if (stream_read(stdin, "standard input", MAX_REQUEST_BYTES, &text, &size,
			invocation->report))
		return -EINVAL;
	if (strlen(text) != size)
		return refuse(invocation->report, "standard input must be text in UTF-8");
	for (char *rest = text_skip_mark(text), *line; (line = strsep(&rest, "\r\n"));) {
		line = text_trim(line);
		if (*line && *line != '#' && json_array_insert_new(words, at++, text_json(line)))
			return out_of_memory(invocation->report);
	}
	return 0;
}
