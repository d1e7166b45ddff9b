//! The extension module of the Python package `decode_llm`.
