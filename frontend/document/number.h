// The numbers of a config: "16000", "1e-6", "10_000", or arithmetic such as "0.05/(144**0.5)".
#pragma once

#include <stdbool.h>

// Takes + - * / ** and parentheses, with Python's precedence. False unless the whole text is a finite number.
bool parse_config_number(const char *text, double *number);
