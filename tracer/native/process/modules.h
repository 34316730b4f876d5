// Notes which program and libraries a process has loaded, for tracer/record/blindspots.py.
//
// They go to PID.modules in the spool's folder, each path ending in a NUL. That happens at load
// time, at exit, and whenever gt_modules_note is called, so a killed process leaves a list too.
#pragma once

// Names the spool's folder, and notes the list there. Null stops all notes.
void gt_modules_note_in(const char *spool);

// Does nothing unless a library has been loaded or unloaded since the last time.
void gt_modules_note(void);
