// Works out a call's error on its own inputs, from the sketches of its terms.
#pragma once
#include "terms.h"

// What that takes from the call, which is gone by the time that a GPU's sketches arrive.
typedef struct {
    gt_sketch_step layout;
    bool has_term[GT_TERMS];
    double complex alpha, beta;
    gt_operation operation;
    gt_epilogue epilogue;
    bool is_symmetric;
} gt_equation;

gt_equation gt_equation_of(const gt_call *call);

// Fills in all of the record but where it belongs, and the guard's count.
gt_sketch_record gt_summarise(const gt_equation *equation, const gt_sketched *sketched);
