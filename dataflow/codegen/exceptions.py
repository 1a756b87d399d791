"""`CompilerError`, under DaCe's names. What cannot be turned into code is an invalid graph here."""

from dataflow.errors import CompilerError, InvalidSDFGError

CompilationError = CompilerConfigurationError = CompilerError
CodegenError = InvalidSDFGError
