"""The manual as a site: the Markdown pages, the executed lessons and the API."""
