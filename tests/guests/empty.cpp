// A library with no code, which only brings its dependencies along.
