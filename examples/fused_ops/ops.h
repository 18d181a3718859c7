// Three fused ops of LLM inference, which no catalogue has.
#pragma once

#include <opcert/plugin.h>

opcert::Op add_rms_norm_op();
opcert::Op rotary_embedding_op();
opcert::Op silu_and_mul_op();
