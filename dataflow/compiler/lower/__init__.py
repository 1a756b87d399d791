"""From the IR to the loop IR of `codegen`."""
