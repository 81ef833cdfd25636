# `prepare` lists here the sets that read folders which DVC cannot see.
watched: []
