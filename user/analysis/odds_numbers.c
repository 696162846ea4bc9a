#include "analysis/odds_numbers.h"

#include <math.h>

struct number_block {
	struct number_block *previous;
	size_t count;
	mpf_t at[];
};

mpf_ptr numbers_new(struct numbers *numbers, size_t count, mp_bitcnt_t bits)
{
	struct number_block *block = must_malloc(sizeof(*block) + count * sizeof(mpf_t));

	block->previous = numbers->last;
	block->count = count;
	numbers->last = block;
	for (size_t i = 0; i < count; i++)
		mpf_init2(block->at[i], bits);
	return (mpf_ptr)block->at;
}

void numbers_free(struct numbers *numbers)
{
	while (numbers->last) {
		struct number_block *block = numbers->last;

		for (size_t i = 0; i < block->count; i++)
			mpf_clear(block->at[i]);
		numbers->last = block->previous;
		free(block);
	}
}

void number_set(mpf_ptr number, long double value)
{
	int exponent;

	mpf_set_d(number, (double)frexpl(value, &exponent));
	if (exponent < 0)
		mpf_div_2exp(number, number, -exponent);
	else
		mpf_mul_2exp(number, number, exponent);
}

bool number_is_below(mpf_srcptr number, mp_bitcnt_t bits)
{
	long exponent;

	return mpf_get_d_2exp(&exponent, number) <= 0 || exponent <= -(long)bits;
}
