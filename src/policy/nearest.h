/* Finds the valid name that a mistyped one most likely meant. */
#pragma once

/* Zero is a search that has seen no candidate. */
struct nearest {
    const char *answer;
    unsigned distance;
};

/* How unlike two names are, in even numbers: a caller may add 1 to break a tie. */
unsigned name_distance(const char *typed, const char *valid);

/* Keeps `answer` if it is nearer than every earlier one. */
void nearest_offer(struct nearest *nearest, const char *answer, unsigned distance);
