"""Takes some states to the IR in a form that remembers their nodes, and puts the transformed IR back as a graph."""
