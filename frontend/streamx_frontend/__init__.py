"""The dashboard: Streamlit pages, the live chart component, and a relay to the backend."""
