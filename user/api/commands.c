#include "api/commands.h"

const struct command commands[] = {
#define COMMAND(name, arguments, summary, options, access, ...) \
	{name, arguments, summary, options, access},
#include "api/commands.def"
	{0},
};

const struct command *command_find(const char *name)
{
	for (const struct command *command = commands; command->name; command++)
		if (!text_compare(command->name, name))
			return command;
	return NULL;
}

bool command_takes(const struct command *command, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = command->options; (at = strstr(at, name)); at += length)
		if ((at == command->options || at[-1] == ' ') && (!at[length] || at[length] == ' '))
			return true;
	return false;
}

/* From a usage such as "[SERVICE] TENANT" or "SERVICE TENANT...". */
struct arity command_arity(const struct command *command)
{
	struct arity arity = {0, 0};

	for (const char *word = command->arguments; *word; word += strspn(word, " ")) {
		arity.fewest += *word != '[' && *word != '-';
		arity.most += *word != '-';
		word += strcspn(word, " ");
	}
	arity.most = strstr(command->arguments, "...") ? SIZE_MAX : arity.most;
	return arity;
}
