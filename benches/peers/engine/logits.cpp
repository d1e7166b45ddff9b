// Reads lines of token ids, and for each writes llama.cpp's logits after every token, as raw floats.

#include <cstdio>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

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

    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        std::vector<llama_token> tokens(std::istream_iterator<llama_token>(words), {});
        std::vector<int8_t> every_row(tokens.size(), 1);
        llama_batch batch = llama_batch_get_one(tokens.data(), tokens.size());
        batch.logits = every_row.data();
        llama_memory_clear(llama_get_memory(context), true);
        if (llama_decode(context, batch) != 0) return fail("llama.cpp cannot evaluate the tokens");
        std::fwrite(llama_get_logits(context), sizeof(float), tokens.size() * width, stdout);
        std::fflush(stdout);
    }
}
