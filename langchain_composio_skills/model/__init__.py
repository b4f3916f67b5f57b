"""A chat model as its provider needs it called: a valid history in, and a reply that can be trusted and stored out."""
