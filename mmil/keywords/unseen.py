"""Nouns that name nothing one could draw a box around. The lists are model-written."""

_ABOUT_THE_PICTURE = """
angle back background backdrop bottom center centre closeup copy corner detail distance edge focus foreground
illustration image left middle photo photograph photography pic picture portrait pose profile rear right scene
scenery screenshot shot side snapshot stock top view wallpaper
"""
_AMOUNTS_AND_KINDS = """
amount array assortment bit bunch collection crowd dozen example group half herd flock item kind line lot model
number object pair part piece row series set sort stack stuff thing type variety version
"""
_TIMES_AND_PLACES = """
afternoon area autumn day daytime evening fall holiday hour indoor inside location minute moment month morning
night outdoor outside place setting site space spot spring summer time today vacation way week weekend winter
world year
"""
_IDEAS_AND_ACTS = """
action activity art article beauty business case color colour competition concept design event fact fun history
idea information landing life light look love motion name nature news page parking price quality ride rest sale
service shape size smile speed stand state stop story style system trip use walk work
"""

UNSEEN = frozenset((_ABOUT_THE_PICTURE + _AMOUNTS_AND_KINDS + _TIMES_AND_PLACES + _IDEAS_AND_ACTS).split())

# These can be seen, but a model that learns one from captions mostly finds the object that stands in it.
_SCENERY = """
air airport barn bathroom beach bedroom city countryside desert dirt dock farm field floor forest garage garden grass
ground harbor highway hill home kitchen lake lawn lot meadow mountain ocean office park pasture path railroad railway
restaurant river road room runway sand sea shore sidewalk sky snow station street tarmac town track trail wall water
wood yard
"""
SCENERY = frozenset(_SCENERY.split())
