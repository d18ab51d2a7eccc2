"""One module per page. User-supplied text goes to `st.text`, never to an element that renders Markdown."""
