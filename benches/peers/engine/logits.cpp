// Reads lines of token ids, and for each writes llama.cpp's logits after every token, as raw floats.

#include <cstdio>
#include <iostream>
#include <sstream>
#include <string>
#include <thread>

#include "llama.h"

static int fail(const char * message) {
    std::fprintf(stderr, "%s\n", message);
    return 1;
}

int main(int argc, char ** argv) {
    if (argc != 2) return fail("usage: logits MODEL.gguf");
    llama_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
    llama_backend_init();
    llama_model * model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) return fail("llama.cpp cannot load the model");
    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch;
    params.n_threads = params.n_threads_batch = std::thread::hardware_concurrency();
    llama_context * context = llama_init_from_model(model, params);
    if (!context) return fail("llama.cpp cannot make a context");
    const int width = llama_vocab_n_tokens(llama_model_get_vocab(model));
    llama_batch_ext * batch = llama_batch_ext_init(context);

    for (std::string line; std::getline(std::cin, line);) {
        llama_memory_clear(llama_get_memory(context), true);
        llama_batch_ext_clear(batch);
        std::istringstream words(line);
        llama_pos position = 0;
        for (llama_token token; words >> token; position++) {
            const int32_t index = llama_batch_ext_add_token(batch, 0, token);
            if (index < 0) return fail("llama.cpp refuses a token");
            llama_batch_ext_set_pos(batch, index, &position);
            llama_batch_ext_set_output_logits(batch, index, true);
        }
        if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) return fail("llama.cpp cannot evaluate");
        std::fwrite(llama_get_logits(context), sizeof(float) * width, position, stdout);
        std::fflush(stdout);
    }
}
