/* What a bare-metal program needs on one of QEMU's boards. There is no heap and no stdio. */
#ifndef CIRCLEOPT_BOARD_H
#define CIRCLEOPT_BOARD_H

#include <stddef.h>

/* These read and write a whole file in the emulator's working directory. A failure ends the program. */
void board_read(const char* name, void* data, size_t size);
void board_write(const char* name, const void* data, size_t size);

/* Calls `function` once, and writes what it cost to the file `name`, for Board.cost of emulator.py. */
void board_measure(const char* name, void (*function)(void));

#endif
