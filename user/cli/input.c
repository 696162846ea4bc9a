/* Lists on standard input. */
#include "base/file.h"
#include "cli/cli.h"

int input_read(char **text, struct report *report)
{
	size_t size;
	int error = stream_read(stdin, "standard input", MAX_REQUEST_BYTES, text, &size, report);

	return error
		       ?: strlen(*text) == size
			  ? 0
			  : refuse(report, "standard input must be text in UTF-8");
}

int input_expand(struct invocation *invocation)
{
	json_t *words = json_object_get(invocation->request, "arguments");
	CLEANUP(free) char *text = NULL;
	size_t at = 1;

	while (at < json_array_size(words) &&
	       strcmp(request_argument(invocation->request, at), "-") != 0)
		at++;
	if (json_array_remove(words, at))
		return 0;
	if (input_read(&text, invocation->report))
		return -EINVAL;
	for (char *rest = text_skip_mark(text), *line; (line = strsep(&rest, "\r\n"));) {
		line = text_trim(line);
		if (*line && *line != '#' && json_array_insert_new(words, at++, text_json(line)))
			return out_of_memory(invocation->report);
	}
	return 0;
}
