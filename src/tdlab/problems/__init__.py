"""Problems: what they are, and how a name, a model or an environment becomes one."""
