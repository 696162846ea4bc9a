/* Judges a backend's answer to a check, piece by piece. */
#pragma once
#include "model/model.h"

struct answer;

/* Borrows the check. Release it with free(). NULL if memory ran out. */
struct answer *answer_new(const struct check *check);

/* True once the answer is judged, which it is after the `last` piece at the latest. */
bool answer_add(struct answer *answer, const char *bytes, size_t size, bool last);

bool answer_passed(const struct answer *answer);
const char *answer_finding(const struct answer *answer);
